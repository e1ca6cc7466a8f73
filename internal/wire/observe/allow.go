package observe

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/capture"
)

// What is stored is chosen by allow-list, since a credential can have any name.
// These are the names that replay, playback and decoding need.
var (
	requestHeaders = []string{
		"Content-Type", "Content-Encoding", "Accept", "Accept-Encoding",
		"Anthropic-Version", "Anthropic-Beta", "OpenAI-Beta",
	}
	replyHeaders = []string{
		"Content-Type", "Content-Encoding", "Cache-Control", "Retry-After",
		"X-Prompt-Tokens", "X-Generated-Tokens", "X-Total-Time", "X-Queue-Time", "X-Inference-Time", "X-Sample-Rate",
	}
	queryParameters = []string{"api-version", "alt", "beta", "stream"}
)

const (
	maxHeaderValue = 512
	maxHeaders     = 16
	maxTarget      = 2 << 10
)

// commonValues spares most requests a copy of their header values.
var commonValues = []string{
	"application/json", "application/json; charset=utf-8", "text/event-stream",
	"text/event-stream; charset=utf-8", "*/*", "gzip", "gzip, deflate", "no-cache",
}

// allowedHeader copies the allowed lines of a raw header, and returns its
// Content-Length, or 0.
func allowedHeader(raw []byte, allowed []string) (kept []capture.Header, length int64) {
	var found [maxHeaders]capture.Header
	n := 0
	for line := range bytes.Lines(raw) {
		name, value, ok := bytes.Cut(line, []byte(":"))
		if !ok || len(value) > maxHeaderValue {
			continue
		}
		is := func(known string) bool { return len(known) == len(name) && strings.EqualFold(known, string(name)) }
		if is("Content-Length") {
			length, _ = strconv.ParseInt(string(bytes.TrimSpace(value)), 10, 64)
		} else if i := slices.IndexFunc(allowed, is); i >= 0 && n < len(found) {
			found[n] = capture.Header{Name: allowed[i], Value: intern(bytes.TrimSpace(value))}
			n++
		}
	}
	return append(kept, found[:n]...), length
}

func intern(value []byte) string {
	for _, common := range commonValues {
		if common == string(value) {
			return common
		}
	}
	return string(value)
}

// allowedTarget returns a copy of the path with the allowed query parameters.
func allowedTarget(target string) string {
	target, _, _ = strings.Cut(target, "#")
	path, query, _ := strings.Cut(target, "?")
	// A target in absolute form may name a user and a password.
	if scheme, rest, ok := strings.Cut(path, "://"); ok && !strings.Contains(scheme, "/") {
		_, rest, _ = strings.Cut(rest, "/")
		path = "/" + rest
	}
	kept, separator := strings.Clone(path[:min(len(path), maxTarget)]), "?"
	for parameter := range strings.FieldsFuncSeq(query, func(r rune) bool { return r == '&' || r == ';' }) {
		name, _, _ := strings.Cut(parameter, "=")
		if slices.Contains(queryParameters, name) && len(kept)+len(parameter) < maxTarget {
			kept, separator = kept+separator+parameter, "&"
		}
	}
	return kept
}
