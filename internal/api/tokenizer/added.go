package tokenizer

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// maxAddedLength bounds the work of looking for an added token at one place.
const maxAddedLength = 1024

// addedTokens finds the tokens that are taken out of a text before the model
// sees it. The zero value finds none.
type addedTokens struct {
	// starts lets most bytes pass without a look at the trie.
	starts [256]bool
	// edges maps node<<8 | byte to a node of the trie, whose root is 0.
	edges map[int]int
	ends  map[int]addedToken
}

type addedToken struct {
	id                                 int
	wholeWord, stripsLeft, stripsRight bool
}

func (t *Tokenizer) addToken(token gjson.Result) error {
	content := token.Get("content").Str
	id := int(t.model.id(content))
	if id == noToken {
		var err error
		if id, err = t.model.name(token.Get("id"), content); err != nil {
			return fmt.Errorf("added_tokens: %w", err)
		}
	}
	if token.Get("special").Bool() {
		t.special[id] = true
	}
	set := &t.raw
	if token.Get("normalized").Bool() {
		set, content = &t.normalized, t.normalize(content)
		t.model.tokens[id] = strings.Clone(content) // the reference library decodes it so, too
	}
	if len(content) > maxAddedLength {
		return fmt.Errorf("added_tokens: token %d is longer than %d bytes", id, maxAddedLength)
	}
	set.add(content, addedToken{id, token.Get("single_word").Bool(), token.Get("lstrip").Bool(), token.Get("rstrip").Bool()})
	return nil
}

func (a *addedTokens) add(content string, token addedToken) {
	if content == "" {
		return
	}
	if a.edges == nil {
		a.edges, a.ends = map[int]int{}, map[int]addedToken{}
	}
	a.starts[content[0]] = true
	node := 0
	for i := range len(content) {
		edge := node<<8 | int(content[i])
		if node = a.edges[edge]; node == 0 {
			node = len(a.edges) + 1
			a.edges[edge] = node
		}
	}
	a.ends[node] = token
}

// longest returns the longest token that text starts with, and its length.
func (a *addedTokens) longest(text string) (token addedToken, length int) {
	for i, node := 0, 0; i < len(text); i++ {
		if node = a.edges[node<<8|int(text[i])]; node == 0 {
			break
		}
		if found, ok := a.ends[node]; ok {
			token, length = found, i+1
		}
	}
	return token, length
}

// split hands over text, in order, as added tokens and the parts between them.
func (a *addedTokens) split(text string, between func(string), added func(id int)) {
	done := 0
	for i := 0; a.edges != nil && i < len(text); {
		if !a.starts[text[i]] {
			i++
			continue
		}
		token, length := a.longest(text[i:])
		if length == 0 || token.wholeWord && !standsAlone(text[:i], text[i+length:]) {
			i += max(length, 1)
			continue
		}
		before, after := text[done:i], text[i+length:]
		if token.stripsLeft {
			before = strings.TrimRightFunc(before, unicode.IsSpace)
		}
		if token.stripsRight {
			after = strings.TrimLeftFunc(after, unicode.IsSpace)
		}
		if before != "" {
			between(before)
		}
		added(token.id)
		done = len(text) - len(after)
		i = done
	}
	if done < len(text) {
		between(text[done:])
	}
}

func standsAlone(before, after string) bool {
	last, _ := utf8.DecodeLastRuneInString(before)
	next, _ := utf8.DecodeRuneInString(after)
	return !inWord(last) && !inWord(next)
}

// inWord is \w as Unicode defines it.
func inWord(r rune) bool {
	return unicode.In(r, unicode.L, unicode.M, unicode.Nd, unicode.Nl, unicode.Pc, unicode.Other_Alphabetic, unicode.Join_Control)
}
