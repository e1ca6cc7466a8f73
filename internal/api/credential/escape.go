package credential

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// An escaping reads the byte that p begins with, and says how many spell it.
type escaping func(p []byte) (c byte, size int)

// jsonEscape reads a character outside ASCII as 0xff, which is in no key.
func jsonEscape(p []byte) (c byte, size int) {
	if p[0] != '\\' || len(p) < 2 {
		return p[0], 1
	}
	if i := strings.IndexByte(`"\/bfnrt`, p[1]); i >= 0 {
		return "\"\\/\b\f\n\r\t"[i], 2
	}
	if p[1] == 'u' && len(p) >= 6 {
		if n, err := strconv.ParseUint(string(p[2:6]), 16, 16); err == nil {
			return byte(min(n, 0xff)), 6
		}
	}
	return p[0], 1
}

func percentEscape(p []byte) (c byte, size int) {
	if p[0] == '%' && len(p) >= 3 {
		if n, err := strconv.ParseUint(string(p[1:3]), 16, 8); err == nil {
			return byte(n), 3
		}
	}
	return p[0], 1
}

func anyEscape(p []byte) (c byte, size int) {
	if p[0] == '%' {
		return percentEscape(p)
	}
	return jsonEscape(p)
}

func unescaped(p []byte, read escaping) []byte {
	plain := make([]byte, 0, len(p))
	for len(p) > 0 {
		c, size := read(p)
		plain, p = append(plain, c), p[size:]
	}
	return plain
}

// inEscaped lets find search what raw stands for, and returns the places in raw.
// None of them splits an escape.
func inEscaped(raw []byte, read escaping, find func(plain string) []span) (spans []span) {
	found := find(string(unescaped(raw, read)))
	slices.SortFunc(found, func(a, b span) int { return cmp.Compare(a.from, b.from) })
	plainAt, rawAt := 0, 0
	advance := func(to int) int {
		for ; plainAt < to; plainAt++ {
			_, size := read(raw[rawAt:])
			rawAt += size
		}
		return rawAt
	}
	for _, at := range found {
		if from, to := advance(at.from), advance(at.to); from < to {
			spans = append(spans, span{from, to})
		}
	}
	return spans
}
