package credential

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"strings"
)

const (
	// pieceSize is the shortest part of a key that is recognised anywhere.
	pieceSize = 8
	// edgeSize is the shortest that is recognised as a word of its own: a whole
	// short key, or the ends of one that is quoted as sk-a...wxyz.
	edgeSize = 4
	// maxPieces bounds the memory for a request that is all credentials.
	maxPieces = 1 << 17
)

// keys recognise what a request sent, where its reply quotes that.
type keys struct {
	// failed says that the reply is an error. In any other, only a long and random
	// part counts, since a model may well write a word that a header holds.
	failed bool
	// pieces has every pieceSize bytes of each key, and whether they begin or end it.
	pieces map[string]bool
	// short has the keys below pieceSize, and edges the ends of the others.
	short, edges map[string]bool
}

func newKeys(s Sent, found []string, failed bool) *keys {
	k := &keys{failed, map[string]bool{}, map[string]bool{}, map[string]bool{}}
	for _, value := range found {
		k.add(value, true)
	}
	// A credential can have any name, so every word that is long enough may be one.
	for line := range strings.Lines(s.header) {
		name, value, _ := strings.Cut(line, ":")
		k.add(value, isSecretName(fold(name)) || endsInAny(fold(name), secretParameters))
	}
	for parameter := range strings.SplitSeq(s.query, "&") {
		if name, value, _ := strings.Cut(parameter, "="); plainValue.FindString(value) != value {
			k.add(value, isSecretParameter(fold(name)))
		}
	}
	return k
}

// add takes the words of a value. certain says that it is known to be a credential.
func (k *keys) add(value string, certain bool) {
	words := strings.FieldsFunc(string(unescaped([]byte(value), anyEscape)), func(r rune) bool { return r <= ' ' || strings.ContainsRune(`,;"`, r) })
	if len(words) == 2 && strings.EqualFold(words[0], "Basic") {
		if pair, err := base64.StdEncoding.DecodeString(words[1]); err == nil {
			_, password, _ := strings.Cut(string(pair), ":")
			words = append(words, password)
		}
	}
	for _, word := range words {
		switch {
		case strings.EqualFold(word, "Bearer"), strings.EqualFold(word, "Basic"), strings.Trim(word, "*") == "":
		case len(word) >= pieceSize:
			for i := 0; i+pieceSize <= len(word) && len(k.pieces) < maxPieces; i++ {
				piece := word[i : i+pieceSize]
				k.pieces[piece] = k.pieces[piece] || i == 0 || i+pieceSize == len(word)
			}
			for n := edgeSize; n < pieceSize && len(k.edges) < maxPieces; n++ {
				k.edges[word[:n]], k.edges[word[len(word)-n:]] = true, true
			}
		case len(word) >= edgeSize && certain:
			k.short[word] = true
		}
	}
}

// quotedIn finds the keys in a message or a body. In JSON it searches only the
// strings, so that a key such as "null" cannot break it.
func (k *keys) quotedIn(body []byte) (spans []span) {
	if !k.failed && len(k.pieces) == 0 {
		return nil
	}
	whole, at := isJSON(body) && json.Valid(body), 0
	for line := range bytes.Lines(body) {
		if frame := bytes.TrimPrefix(line, []byte("data:")); !whole && (!isJSON(frame) || !json.Valid(frame)) {
			spans = append(spans, shifted(inEscaped(line, anyEscape, k.find), at)...)
		} else {
			for i := 0; i < len(line); i++ {
				if line[i] == '"' {
					from := i + 1
					i = closingQuote(line, from)
					spans = append(spans, shifted(inEscaped(line[from:i], anyEscape, k.find), at+from)...)
				}
			}
		}
		at += len(line)
	}
	return spans
}

func (k *keys) find(text string) (spans []span) {
	for from := 0; from+pieceSize <= len(text); from++ {
		to, atEdge := from, false
		for ; to+pieceSize <= len(text); to++ {
			edge, known := k.pieces[text[to:to+pieceSize]]
			if !known {
				break
			}
			atEdge = atEdge || edge
		}
		if to == from {
			continue
		}
		// The middle of a key may be a plain word, which the error uses by chance.
		run := text[from : to-1+pieceSize]
		if looksRandom(run) || k.failed && (atEdge || len(run) >= 2*pieceSize || strings.ToLower(run) != run || strings.ContainsAny(run, "0123456789")) {
			spans = append(spans, span{from, from + len(run)})
		}
		from = to
	}
	if k.failed {
		spans = append(append(spans, issuedKeys(text)...), k.findWords(text)...)
	}
	return spans
}

// findWords finds short keys, and the ends of a key beside the mark of an omission.
func (k *keys) findWords(text string) (spans []span) {
	for from := 0; from < len(text); from++ {
		to := from
		for to < len(text) && isKeyByte(text[to]) && text[to] != '.' {
			to++
		}
		if word := text[from:to]; k.short[word] || k.edges[word] && besideOmission(text[:from], text[to:]) {
			spans = append(spans, span{from, to})
		}
		from = to
	}
	return spans
}

func besideOmission(before, after string) bool {
	for _, mark := range []string{"*", "..", "…", "\xff", "•", "ending in ", "ending with "} {
		if strings.HasSuffix(before, mark) || strings.HasPrefix(after, mark) {
			return true
		}
	}
	return false
}
