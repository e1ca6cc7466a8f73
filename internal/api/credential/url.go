package credential

import (
	"regexp"
	"strings"
)

// plainValue matches what the stored query parameters are meant to hold: a
// version, a format or a switch.
var plainValue = regexp.MustCompile(`^(?i:\d{4}-\d\d-\d\d(-(preview|beta|alpha))?|v?\d{1,2}(\.\d{1,2})?((alpha|beta)\d?|-preview(\.\d)?)?|preview|latest|sse|json|media|proto|true|false|yes|no|on|off)($|[^0-9A-Za-z])`)

// inTarget finds the credentials in a target whose query has only the stored
// parameters. Whatever those hold beyond a plain value may be one.
func inTarget(target string) []span {
	path, query, _ := strings.Cut(target, "?")
	spans, at := inPath(path), len(path)+1
	for parameter := range strings.SplitSeq(query, "&") {
		if _, value, _ := strings.Cut(parameter, "="); value != "" {
			end := at + len(parameter)
			if plain := len(plainValue.FindString(value)); plain < len(value) {
				// The match ends with the byte after the plain value.
				spans = append(spans, span{end - len(value) + max(0, plain-1), end})
			}
		}
		at += len(parameter) + 1
	}
	return spans
}

// inPath finds issued keys, and the value of any parameter such as ;jsessionid=.
func inPath(path string) []span {
	spans := issuedKeys(path)
	if !strings.ContainsAny(path, "=%") {
		return spans
	}
	at := 0
	for segment := range strings.SplitSeq(path, "/") {
		spans = append(spans, shifted(inEscaped([]byte(segment), percentEscape, func(plain string) []span {
			name, value, _ := strings.Cut(plain, "=")
			if value != "" && (strings.ContainsAny(name, ";?&") || isSecretParameter(fold(name))) {
				return []span{{len(name) + 1, len(plain)}}
			}
			return nil
		}), at)...)
		at += len(segment) + 1
	}
	return spans
}

// inURL finds the credentials in the address of a third party, such as an MCP server.
func inURL(url string) (spans []span) {
	scheme, rest, ok := strings.Cut(url, "://")
	if !ok {
		return nil
	}
	at := len(scheme) + len("://")
	rest, query, _ := strings.Cut(rest, "?")
	host, path, _ := strings.Cut(rest, "/")
	if user := strings.LastIndexByte(host, '@'); user > 0 {
		spans = append(spans, span{at, at + user})
	}
	spans = append(spans, shifted(inPath(path), at+len(host)+1)...)
	spans = append(spans, shifted(issuedKeys(query), at+len(rest)+1)...)
	return append(spans, shifted(inAssignments(query, "&"), at+len(rest)+1)...)
}

// inParameters finds the credentials in the value of a stored header.
func inParameters(value string) []span {
	return append(issuedKeys(value), inAssignments(value, ";")...)
}

// inAssignments finds the credentials among name=value pairs.
func inAssignments(pairs, separator string) (spans []span) {
	at := 0
	for pair := range strings.SplitSeq(pairs, separator) {
		name, value, _ := strings.Cut(pair, "=")
		if value != "" && isSecretParameter(fold(unescaped([]byte(name), percentEscape))) {
			spans = append(spans, span{at + len(name) + 1, at + len(pair)})
		}
		at += len(pair) + len(separator)
	}
	return spans
}
