package dialect

import (
	"bytes"
	"maps"
	"slices"
	"strings"
)

// Members visits the name and the JSON value of each top-level member of a body,
// which it only skims. Names are left escaped.
func Members(body []byte, visit func(name, value []byte)) {
	skimMembers(view(body), func(name, value splice) { visit(body[name.start:name.end], body[value.start:value.end]) })
}

// skimMembers returns the index of the object's closing brace, or -1.
func skimMembers(s string, visit func(name, value splice)) int {
	i := skipSpace(s, len(s)-len(strings.TrimPrefix(s, string(byteOrderMark))))
	for lead := byte('{'); i < len(s) && s[i] == lead; lead = ',' {
		if i = skipSpace(s, i+1); i == len(s) || s[i] != '"' {
			break
		}
		name := splice{start: i + 1, end: skipString(s, i) - 1}
		colon := skipSpace(s, name.end+1)
		if colon == len(s) || s[colon] != ':' {
			return -1
		}
		start := skipSpace(s, colon+1)
		i = min(skipValue(s, start), len(s))
		visit(name, splice{start: start, end: start + len(strings.TrimRight(s[start:i], " \t\r\n"))})
	}
	if i == len(s) || s[i] != '}' {
		return -1
	}
	return i
}

// SetMembers gives top-level members their JSON values, at a tenth of the cost of
// SetFields, as it checks nothing. Any body but an object with members is returned as it is.
func SetMembers(body []byte, values map[string]string) []byte {
	var splices []splice
	missing, members := maps.Clone(values), 0
	end := skimMembers(view(body), func(name, value splice) {
		members++
		key := view(body[name.start:name.end])
		if text, ok := values[key]; ok {
			splices = append(splices, splice{value.start, value.end, text})
			delete(missing, key)
		}
	})
	if end < 0 || members == 0 {
		return body
	}
	var added bytes.Buffer
	for _, key := range slices.Sorted(maps.Keys(missing)) {
		added.WriteString("," + quote(key) + ":" + missing[key])
	}
	return apply(body, append(splices, splice{end, end, added.String()}))
}
