package dialect

import (
	"strings"

	"github.com/tidwall/gjson"
)

// Skimming finds where JSON values end without checking them. It jumps from quote
// to quote, and so passes over a prompt ten times as fast as gjson does. On invalid
// JSON it may find anything. An index of len(s) or more means failure.

func skipSpace(s string, i int) int {
	for i < len(s) && (s[i] == ' ' || s[i] == '\n' || s[i] == '\t' || s[i] == '\r') {
		i++
	}
	return i
}

// skipString returns the index after the string whose quote is at i.
func skipString(s string, i int) int {
	for {
		n := strings.IndexByte(s[i+1:], '"')
		if n < 0 {
			return len(s)
		}
		i += 1 + n
		slashes := 0
		for s[i-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return i + 1
		}
	}
}

// skipValue returns the index of the comma or bracket after the value at i.
func skipValue(s string, i int) int {
	for depth := 0; i < len(s); i++ {
		switch s[i] {
		case '"':
			i = skipString(s, i) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth < 0 {
				return i
			}
		case ',':
			if depth == 0 {
				return i
			}
		}
	}
	return i
}

// findMember returns where the value of an object's first member of that name
// begins, or -1 if it has none. It is not sure of what is no plain object.
func findMember(s, name string) (at int, sure bool) {
	i := skipSpace(s, 0)
	for lead := byte('{'); i < len(s) && s[i] == lead; lead = ',' {
		if i = skipSpace(s, i+1); i == len(s) || s[i] != '"' {
			return -1, false
		}
		end := skipString(s, i)
		colon := skipSpace(s, end)
		if colon == len(s) || s[colon] != ':' || strings.Contains(s[i:end], `\`) {
			return -1, false
		}
		if s[i+1:end-1] == name {
			return skipSpace(s, colon+1), true
		}
		i = skipValue(s, colon+1)
	}
	return -1, i < len(s) && s[i] == '}'
}

// StringMember returns the string that an object has under a name, or "". The name
// has no characters that are special in a gjson path.
func StringMember(body, name string) string {
	at, sure := findMember(body, name)
	switch {
	case !sure:
		return gjson.Get(body, name).Str
	case at < 0 || at == len(body) || body[at] != '"':
		return ""
	}
	return gjson.Parse(body[at:skipString(body, at)]).Str
}
