package proxy

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"syscall"

	"github.com/dustin/go-humanize"

	"github.com/tokentape/tokentape/internal/wire/http1"
)

// A refusal is an error reply of the proxy's own. It quotes nothing of the
// request and does not say where the engine is.
type refusal struct {
	status  int
	kind    string
	message string
}

var (
	tooSlow      = &refusal{http.StatusRequestTimeout, "request_timeout", "the request did not arrive in time"}
	headTooLarge = &refusal{http.StatusRequestHeaderFieldsTooLarge, "header_too_large", fmt.Sprintf("the request's head is over %d KiB", http1.MaxHead>>10)}
	wrongVersion = &refusal{http.StatusHTTPVersionNotSupported, "invalid_request", "only HTTP/1.1 and HTTP/1.0 are spoken here"}
	noTunnel     = &refusal{http.StatusNotImplemented, "invalid_request", "CONNECT is not relayed"}
	noWebSocket  = &refusal{http.StatusUpgradeRequired, "websocket_refused", "WebSockets are not relayed here; use HTTP"}
	badHead      = malformed(errors.New("its head is malformed or frames the body ambiguously"))
)

func malformed(err error) *refusal {
	return &refusal{http.StatusBadRequest, "invalid_request", "the request is not valid HTTP/1.1: " + err.Error()}
}

func tooLarge(limit int64) *refusal {
	return &refusal{http.StatusRequestEntityTooLarge, "request_too_large", "the request's body is over " + humanize.IBytes(uint64(limit))}
}

func unreachable(err error) *refusal {
	message := "the engine cannot be reached"
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		message += ": " + errno.Error()
	} else if errors.Is(err, errLoop) {
		message += ": " + err.Error()
	}
	return &refusal{http.StatusBadGateway, "upstream_unreachable", message}
}

var noReply = &refusal{http.StatusBadGateway, "upstream_error", "the engine closed the connection, or answered with something other than HTTP"}

const refusalHeader = "Content-Type: application/json\r\n"

// body has the shape of OpenAI's errors, which every SDK can show.
func (f *refusal) body() []byte {
	message, _ := json.Marshal("tokentape: " + f.message)
	return fmt.Appendf(nil, `{"error":{"message":%s,"type":%q,"param":null,"code":%[2]q}}`+"\n", message, f.kind)
}

// refuse answers with f, after which the connection must be closed.
func (p *Proxy) refuse(c *client, method string, f *refusal) {
	p.answer(c, method, f)
	c.drainInput(func() bool { return true })
}

func (p *Proxy) answer(c *client, method string, f *refusal) {
	p.metrics.refusals.WithLabelValues(f.kind).Inc()
	body := f.body()
	reply := fmt.Appendf(nil, "HTTP/1.1 %d %s\r\n%sContent-Length: %d\r\nConnection: close\r\n\r\n",
		f.status, http.StatusText(f.status), refusalHeader, len(body))
	if method != http.MethodHead {
		reply = append(reply, body...)
	}
	_ = c.sock.Write(reply) // fails only if nobody is left to tell
}
