package proxy

import (
	"bytes"
	"net/http"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/tokentape/tokentape/internal/wire/http1"
	"github.com/tokentape/tokentape/internal/wire/upstream"
)

// A request is the head of what a client asked.
type request struct {
	http10         bool
	method, target string
	header         []byte // raw lines, fasthttp's until the handler returns
	http1.Framing
}

// hideBody makes fasthttp believe that a request has no body and awaits no 100.
// It also hides the Host, which we replace, since fasthttp refuses some valid ones.
// The raw header, which is what we forward, is unchanged.
func hideBody(h *fasthttp.RequestHeader) fasthttp.RequestConfig {
	h.SetHost("engine")
	h.SetContentLength(0)
	h.Del(fasthttp.HeaderExpect)
	return fasthttp.RequestConfig{}
}

func parseRequest(h *fasthttp.RequestHeader) (request, *refusal) {
	r := request{target: originForm(string(h.RequestURI())), header: h.RawHeaders(), http10: !h.IsHTTP11()}
	if r.method = http.MethodPost; !h.IsPost() {
		r.method = string(h.Method())
	}
	var err error
	switch r.Framing, err = http1.ParseFraming(r.header); {
	case err != nil:
		return r, malformed(err)
	case r.http10 && string(h.Protocol()) != "HTTP/1.0":
		return r, wrongVersion
	case r.method == http.MethodConnect:
		return r, noTunnel
	}
	r.Close = r.Close || r.http10 && !r.KeepAlive
	// Any other upgrade, such as the h2c that Java offers, would hide the
	// requests that follow it. The engine is not told of the offer.
	r.WebSocket = r.WebSocket && r.method == http.MethodGet && !r.http10 && !r.Chunked && r.Length <= 0
	return r, nil
}

// originForm drops the scheme and host of an absolute target: the client does
// not choose the engine.
func originForm(target string) string {
	_, rest, absolute := strings.Cut(target, "://")
	if !absolute || target[0] == '/' {
		return target
	}
	switch i := strings.IndexAny(rest, "/?"); {
	case i < 0:
		return "/"
	case rest[i] == '?':
		return "/" + rest[i:]
	default:
		return rest[i:]
	}
}

// hopByHop are the fields that concern one connection, by RFC 9110 section 7.6.1.
// Transfer-Encoding is not among them, because chunks are passed on as they came.
var hopByHop = []string{"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization", "Proxy-Authenticate"}

// appendEndToEnd appends the lines of header that are meant for the far end, in
// their order and spelling, less those that drop picks.
func appendEndToEnd(dst, header []byte, upgrade bool, drop func(http1.Field) bool) []byte {
	named := connectionOptions(header)
	for f := range http1.Fields(header) {
		keep := !drop(f)
		switch {
		case f.Is("Content-Length"), f.Is("Transfer-Encoding"):
			// Naming these in Connection must not unframe the body.
		case f.Is("Upgrade"):
			keep = upgrade
		case f.Is("TE"):
			keep = bytes.EqualFold(f.Value, []byte("trailers"))
		case slices.ContainsFunc(hopByHop, f.Is), named != nil && named[strings.ToLower(string(f.Name))]:
			keep = false
		}
		if keep {
			dst = append(append(dst, f.Line...), "\r\n"...)
		}
	}
	if upgrade {
		dst = append(dst, "Connection: Upgrade\r\n"...)
	}
	return dst
}

// connectionOptions returns, in lower case, the further fields that Connection
// declares hop-by-hop. Usually there are none, and it allocates nothing.
func connectionOptions(header []byte) (named map[string]bool) {
	for f := range http1.Fields(header) {
		if !f.Is("Connection") || bytes.EqualFold(f.Value, []byte("keep-alive")) {
			continue
		}
		if named == nil {
			named = map[string]bool{}
		}
		for name := range strings.SplitSeq(strings.ToLower(string(f.Value)), ",") {
			named[strings.TrimSpace(name)] = true
		}
	}
	return named
}

// appendHeader appends what follows the Host line in the request to the engine.
func (r *request) appendHeader(dst []byte) []byte {
	dst = appendEndToEnd(dst, r.header, r.WebSocket, func(f http1.Field) bool {
		// HTTP/1.0 knows no 100, and the engine takes our request for HTTP/1.1.
		return f.Is("Host") || r.http10 && f.Is("Expect")
	})
	return append(dst, "\r\n"...)
}

// relocate turns a Location at the engine into a path at the proxy. Engines build
// it from the Host that we sent, and a client that followed it would go round the
// proxy or, from another machine, nowhere.
func relocate(header []byte, engine *upstream.Pool) (relocated []byte) {
	for f := range http1.Fields(header) {
		line := f.Line
		if f.Is("Location") {
			if target, ok := engine.Target(string(f.Value)); ok {
				line = bytes.Replace(line, f.Value, []byte(target), 1)
			}
		}
		relocated = append(append(relocated, line...), "\r\n"...)
	}
	return relocated
}

// appendReplyHead appends the head that the client gets for the engine's.
func (r *request) appendReplyHead(dst []byte, h http1.ReplyHead, closing bool) []byte {
	dst = append(append(dst, h.Line...), "\r\n"...)
	dst = appendEndToEnd(dst, h.Header, h.Status == http.StatusSwitchingProtocols, func(f http1.Field) bool {
		return r.http10 && (f.Is("Transfer-Encoding") || f.Is("Trailer"))
	})
	switch {
	case h.Status < http.StatusOK:
	case closing:
		dst = append(dst, "Connection: close\r\n"...)
	case r.http10 || h.HTTP10:
		dst = append(dst, "Connection: keep-alive\r\n"...)
	}
	return append(dst, "\r\n"...)
}
