package replay

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/capture"
)

// minSecretLength keeps values such as "true" or "Bearer" from being masked.
const minSecretLength = 8

// secrets are the words of the user's header. A credential can have any name, so
// each of them may be one.
type secrets []string

func secretsIn(header http.Header) (s secrets) {
	for name, values := range header {
		if strings.EqualFold(name, "Host") || strings.EqualFold(name, "Content-Type") {
			continue
		}
		for word := range strings.FieldsSeq(strings.Join(values, " ")) {
			if len(word) >= minSecretLength {
				s = append(s, word)
			}
		}
	}
	// One key may be a part of another.
	slices.SortFunc(s, func(a, b string) int { return len(b) - len(a) })
	return s
}

// mask hides the secrets in a failed exchange, since gateways quote the key that
// they refuse. The body keeps its length, which its chunks depend on.
func (s secrets) mask(x *capture.Exchange) {
	for _, key := range s {
		stars := strings.Repeat("*", len(key))
		if strings.Contains(x.ErrorMessage, key) && capture.HeaderValue(x.Reply.Header, "Content-Encoding") != "" {
			x.Reply.Body, x.Lost.ReplyBody = nil, true
		}
		x.ErrorMessage = strings.ReplaceAll(x.ErrorMessage, key, stars)
		x.Reply.Body = bytes.ReplaceAll(x.Reply.Body, []byte(key), []byte(stars))
	}
}
