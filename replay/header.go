package replay

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"regexp"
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

// A userHeader is Options.Header, which overrides the trace's.
type userHeader struct {
	names http.Header
	// lines leaves out Host, which the pool writes.
	lines []byte
}

func newUserHeader(header http.Header) userHeader {
	u := userHeader{names: http.Header{}}
	for name, values := range header {
		for _, value := range values {
			u.names.Add(name, value)
		}
	}
	var lines bytes.Buffer
	_ = u.names.WriteSubset(&lines, map[string]bool{"Host": true})
	u.lines = lines.Bytes()
	return u
}

// merge returns the recorded lines that are not overridden, and then the user's.
func (u userHeader) merge(recorded []capture.Header) (lines []byte) {
	for _, h := range recorded {
		if u.names.Values(h.Name) == nil {
			lines = fmt.Appendf(lines, "%s: %s\r\n", h.Name, h.Value)
		}
	}
	return append(lines, u.lines...)
}
