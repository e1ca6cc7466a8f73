package load

import (
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/identity"
)

// concealIdentity replaces labels and the hashes of ids with keyed hashes. A plain
// hash would let anyone test a guess at an id.
func (f *Fields) concealIdentity(key []byte) {
	c := identity.NewConcealer(key)
	f.Session, f.ClientIDs, f.Labels = c.Value(f.Session), c.ClientIDs(f.ClientIDs), slices.Clone(f.Labels)
	for i, l := range f.Labels {
		f.Labels[i].Value = c.Value(l.Value)
	}
}

// recordedShapeHeader is filledHeader with the hashed headers that the proxy was told to keep.
func recordedShapeHeader(api *dialect.Dialect, header []capture.Header) []capture.Header {
	filled := filledHeader(api, header)
	return append(filled, slices.DeleteFunc(content.PlainHeader(header), func(h capture.Header) bool {
		return capture.HeaderValue(filled, h.Name) != ""
	})...)
}
