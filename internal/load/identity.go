package load

import (
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// recordedShapeHeader is filledHeader with the hashed headers that the proxy was told to keep.
func recordedShapeHeader(api *dialect.Dialect, header []capture.Header) []capture.Header {
	filled := filledHeader(api, header)
	return append(filled, slices.DeleteFunc(content.PlainHeader(header), func(h capture.Header) bool {
		return capture.HeaderValue(filled, h.Name) != ""
	})...)
}
