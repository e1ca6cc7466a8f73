package replay

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/capture"
)

var headerName = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")

// checkHeader never quotes a value, nor a bad name, since either may be a key.
func checkHeader(header http.Header) error {
	for name, values := range header {
		switch {
		case !headerName.MatchString(name):
			return errors.New("a header's name must be letters, digits and dashes")
		case strings.EqualFold(name, "Content-Length"), strings.EqualFold(name, "Transfer-Encoding"):
			return fmt.Errorf("the header %s follows from each request's body, and cannot be given", name)
		case strings.ContainsAny(strings.Join(values, ""), "\r\n\x00"):
			return fmt.Errorf("the value of the header %s holds a line break or a zero byte", name)
		}
	}
	return nil
}

// An ownHeader is the user's header, which wins over the trace's.
type ownHeader struct {
	names http.Header
	lines []byte
	host  string
}

func newOwnHeader(header http.Header) ownHeader {
	own := ownHeader{names: http.Header{}}
	for name, values := range header {
		for _, value := range values {
			own.names.Add(name, value)
		}
	}
	own.host = own.names.Get("Host")
	var lines bytes.Buffer
	_ = own.names.WriteSubset(&lines, map[string]bool{"Host": true})
	own.lines = lines.Bytes()
	return own
}

// after returns the lines of a request that has the given ones in the trace.
func (o ownHeader) after(recorded []capture.Header) (lines []byte) {
	for _, h := range recorded {
		if o.names.Values(h.Name) == nil {
			lines = fmt.Appendf(lines, "%s: %s\r\n", h.Name, h.Value)
		}
	}
	return append(lines, o.lines...)
}

func withoutHeader(header []capture.Header, name string) []capture.Header {
	return slices.DeleteFunc(slices.Clone(header), func(h capture.Header) bool { return strings.EqualFold(h.Name, name) })
}
