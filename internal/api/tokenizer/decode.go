package tokenizer

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// A decoder is one step from tokens to text. It may reuse its argument.
type decoder func(tokens []string) []string

func (t *Tokenizer) addDecoder(c gjson.Result) error {
	var d decoder
	switch c.Get("type").Str {
	case "ByteLevel":
		d = decodeByteLevel
	case "ByteFallback":
		d = decodeByteFallback
	case "Fuse":
		d = func(tokens []string) []string { return []string{strings.Join(tokens, "")} }
	case "Replace":
		replace, err := parseReplace(c)
		if err != nil {
			return err
		}
		d = eachToken(replace)
	case "Strip":
		d = eachToken(stripper(strings.Clone(c.Get("content").Str), c.Get("start").Int(), c.Get("stop").Int()))
	case "Metaspace":
		d = parseMetaspace(c).decode
	default:
		return unsupported(c)
	}
	t.decoders = append(t.decoders, d)
	return nil
}

func eachToken(change func(string) string) decoder {
	return func(tokens []string) []string {
		for i, token := range tokens {
			tokens[i] = change(token)
		}
		return tokens
	}
}

func stripper(character string, left, right int64) func(string) string {
	return func(token string) string {
		for range min(left, int64(len(token))) {
			token = strings.TrimPrefix(token, character)
		}
		for range min(right, int64(len(token))) {
			token = strings.TrimSuffix(token, character)
		}
		return token
	}
}

func (m metaspace) decode(tokens []string) []string {
	for i, token := range tokens {
		blank := " "
		if i == 0 && m.prepend != "never" {
			blank = ""
		}
		tokens[i] = strings.ReplaceAll(token, m.mark, blank)
	}
	return tokens
}

func decodeByteLevel(tokens []string) []string {
	var text []byte
	for _, token := range tokens {
		start := len(text)
		for _, letter := range token {
			b, ok := byteOfLetter[letter]
			if !ok { // an added token, which is plain text
				text = append(text[:start], token...)
				break
			}
			text = append(text, b)
		}
	}
	return []string{replaceInvalid(text)}
}

// replaceInvalid writes one U+FFFD for each stray byte or unfinished character,
// as Rust does. Go's functions write one for each byte, or for each run.
func replaceInvalid(text []byte) string {
	out := make([]byte, 0, len(text))
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if r == utf8.RuneError {
			for size < len(text) && !utf8.FullRune(text[:size+1]) {
				size++
			}
		}
		out, text = utf8.AppendRune(out, r), text[size:]
	}
	return string(out)
}

func decodeByteFallback(tokens []string) []string {
	var out []string
	var run []byte
	flush := func() {
		if !utf8.Valid(run) {
			out = append(out, strings.Repeat("\uFFFD", len(run)))
		} else if len(run) > 0 {
			out = append(out, string(run))
		}
		run = run[:0]
	}
	for _, token := range tokens {
		if len(token) == len("<0xFF>") && strings.HasPrefix(token, "<0x") && token[5] == '>' {
			if b, err := strconv.ParseUint(token[3:5], 16, 8); err == nil {
				run = append(run, byte(b))
				continue
			}
		}
		flush()
		out = append(out, token)
	}
	flush()
	return out
}
