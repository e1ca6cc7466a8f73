package shape

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// Strip takes all content out of an exchange whose API is d, or nil if that is unknown.
// The caller takes the shape first, and hashes the ids and labels with an identity.Concealer.
func Strip(d *dialect.Dialect, x *capture.Exchange) {
	x.Request.Body, x.Reply.Body, x.ErrorMessage = nil, nil, ""
	x.Masked, x.Lost.ReplyBody = capture.Masked{}, false
	x.Request.Target = Target(d, x.Request.Target)
	x.Request.Header = append(Header(d, x.Request.Header), unreadableMark(x.Request.Header)...)
	x.Reply.Header = unreadableMark(x.Reply.Header)
	x.ErrorType, x.Reply.FinishReason = knownReason(x.ErrorType), knownReason(x.Reply.FinishReason)
	if d == nil {
		x.Model, x.ErrorType = "", ""
	}
	if s := x.Speech; s != nil {
		s.Reference, s.Transcript, s.Clip = "", "", ""
	}
}

// unreadableMark keeps, for the report's warning, the fact that we could not read
// an encoding. Its name is the client's or the engine's text, and is not kept.
func unreadableMark(header []capture.Header) []capture.Header {
	if content.Readable(header) {
		return nil
	}
	return []capture.Header{{Name: "Content-Encoding", Value: "unknown"}}
}

// A version is a date, which some APIs refuse a request without.
var version = regexp.MustCompile(`^20\d\d-\d\d-\d\d(-preview)?$`)

// Target returns what a shape keeps of a request target: the path of a known
// API, with its version. A gateway's prefix, or an unknown API's path, may name
// a user or hold a key.
func Target(d *dialect.Dialect, target string) string {
	if d == nil {
		return "/"
	}
	path := dialect.BarePath(target)
	_, query, _ := strings.Cut(target, "?")
	for parameter := range strings.SplitSeq(query, "&") {
		if value, ok := strings.CutPrefix(parameter, "api-version="); ok && version.MatchString(value) {
			return path + "?" + parameter
		}
	}
	return path
}

// Header returns what a shape keeps of a request's header: its API's version.
// Fill gives the content type.
func Header(d *dialect.Dialect, header []capture.Header) []capture.Header {
	for _, h := range header {
		if d != nil && strings.EqualFold(h.Name, "Anthropic-Version") && version.MatchString(h.Value) {
			return []capture.Header{h}
		}
	}
	return nil
}

var (
	status  = regexp.MustCompile(`^[1-5]\d\d$`)
	reasons = strings.Fields(`
		stop length tool_calls function_call content_filter abort error eos eos_token limit word
		end_turn max_tokens stop_sequence tool_use pause_turn refusal model_context_window_exceeded
		completed incomplete failed max_output_tokens response.failed load unload
		invalid_request_error authentication_error permission_error not_found_error rate_limit_error
		api_error overloaded_error server_error timeout_error unavailable_error not_supported_error
		exceed_context_size_error request_too_large insufficient_quota rate_limit_exceeded
		overloaded validation generation incomplete_generation unfinished too_large
		BadRequestError NotFoundError InternalServerError ServiceUnavailableError`)
)

// knownReason returns what a shape keeps of a finish reason or an error type. An engine
// may put anything there, such as the stop string, so only known ones are kept.
func knownReason(reason string) string {
	if slices.Contains(reasons, reason) || status.MatchString(reason) {
		return reason
	}
	return ""
}
