package dialect

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"strings"
)

// Unzip undoes a body's Content-Encoding, and refuses to make more than limit
// bytes of it.
func Unzip(encoding string, body []byte, limit int64) ([]byte, error) {
	switch strings.ToLower(encoding) {
	case "", "identity":
		return body, nil
	case "gzip", "x-gzip":
	default:
		return nil, fmt.Errorf("the body has the Content-Encoding %q, and only gzip is read", encoding)
	}
	r, err := gzip.NewReader(bytes.NewReader(body))
	if err == nil {
		body, err = io.ReadAll(io.LimitReader(r, limit+1))
	}
	if err != nil {
		return nil, fmt.Errorf("unzipping the body: %w", err)
	}
	if int64(len(body)) > limit {
		return nil, fmt.Errorf("the body unzips to more than %d bytes", limit)
	}
	return body, nil
}
