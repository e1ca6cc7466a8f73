package tokenizer

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

const (
	// maxID is over ten times the largest vocabulary in use.
	maxID   = 1 << 22
	noToken = -1
	// spaceMark stands for a space in SentencePiece vocabularies.
	spaceMark = "▁"
)

// A bpe is a vocabulary and its merges.
type bpe struct {
	tokens []string
	ids    map[string]int32
	merges map[uint64]merge

	unknown                                 int32
	fuseUnknown, byteFallback, ignoreMerges bool
	// byteLevel says that each byte of a word stands for a letter of the alphabet.
	byteLevel bool

	// byteIDs holds the token for each byte: its letter, or its <0xFF> form.
	byteIDs [256]int32
	// gluesSpace holds the characters that some merge joins to a spaceMark after
	// them. It is nil if pieces must not be cut into words.
	gluesSpace map[rune]bool
}

type merge struct{ rank, id int32 }

func pair(left, right int32) uint64 { return uint64(uint32(left))<<32 | uint64(uint32(right)) }

func parseModel(m map[string]gjson.Result) (*bpe, error) {
	// Files from before 2021 name no type.
	if kind := m["type"].Str; kind != "BPE" && (kind != "" || !m["merges"].Exists()) {
		return nil, fmt.Errorf("model: the type %q is not supported, only BPE", kind)
	}
	for _, key := range []string{"dropout", "continuing_subword_prefix", "end_of_word_suffix"} {
		if m[key].Str != "" || m[key].Num != 0 {
			return nil, fmt.Errorf("model: %q is not supported", key)
		}
	}
	b := &bpe{
		unknown:      noToken,
		fuseUnknown:  m["fuse_unk"].Bool(),
		byteFallback: m["byte_fallback"].Bool(),
		ignoreMerges: m["ignore_merges"].Bool(),
	}
	if err := b.readVocabulary(m["vocab"]); err != nil {
		return nil, fmt.Errorf("model: %w", err)
	}
	if err := b.readMerges(m["merges"]); err != nil {
		return nil, fmt.Errorf("model: %w", err)
	}
	if name := m["unk_token"]; name.Type == gjson.String {
		b.unknown = b.id(name.Str)
	}
	for i := range b.byteIDs {
		b.byteIDs[i] = b.id(fmt.Sprintf("<0x%02X>", i))
	}
	return b, nil
}

func (b *bpe) id(token string) int32 {
	if id, ok := b.ids[token]; ok {
		return id
	}
	return noToken
}

// name gives an id its text, which it copies so that the file can be freed.
func (b *bpe) name(id gjson.Result, token string) (int, error) {
	n := int(id.Int())
	if id.Type != gjson.Number || n < 0 || n > maxID {
		return 0, fmt.Errorf("the token %q has no id from 0 to %d", token, maxID)
	}
	if missing := n + 1 - len(b.tokens); missing > 0 {
		b.tokens = append(b.tokens, make([]string, missing)...)
	}
	b.tokens[n] = strings.Clone(token)
	return n, nil
}

func (b *bpe) readVocabulary(vocab gjson.Result) (err error) {
	if !vocab.IsObject() {
		return errors.New(`"vocab" is not an object`)
	}
	b.ids = make(map[string]int32, min(strings.Count(vocab.Raw, ","), maxID))
	vocab.ForEach(func(token, value gjson.Result) bool {
		var id int
		if id, err = b.name(value, token.Str); err == nil {
			b.ids[b.tokens[id]] = int32(id)
		}
		return err == nil
	})
	return err
}

func (b *bpe) readMerges(merges gjson.Result) (err error) {
	if !merges.IsArray() {
		return errors.New(`"merges" is not an array`)
	}
	b.merges = make(map[uint64]merge, len(b.ids))
	var rank int32
	merges.ForEach(func(_, m gjson.Result) bool {
		left, right, _ := strings.Cut(m.Str, " ")
		if m.IsArray() {
			left, right = m.Get("0").Str, m.Get("1").Str
		}
		l, r, joined := b.id(left), b.id(right), b.id(left+right)
		if min(l, r, joined) == noToken {
			err = fmt.Errorf("merge %d, of %q and %q, needs a token that the vocabulary lacks", rank+1, left, right)
			return false
		}
		b.merges[pair(l, r)] = merge{rank, joined}
		rank++
		return true
	})
	return err
}

func (b *bpe) useByteLevel() {
	b.byteLevel = true
	for i, letter := range alphabet {
		b.byteIDs[i] = b.id(string(letter))
	}
}

// planCuts finds where the whole paragraphs that SentencePiece models hand over
// can be cut into words, which are worth caching, without changing any merge.
func (b *bpe) planCuts() {
	if b.byteLevel || b.ignoreMerges || b.id(spaceMark) == noToken {
		return
	}
	b.gluesSpace = map[rune]bool{}
	for p := range b.merges {
		if left, right := b.tokens[p>>32], b.tokens[uint32(p)]; strings.HasPrefix(right, spaceMark) {
			last, _ := utf8.DecodeLastRuneInString(left)
			b.gluesSpace[last] = true
		}
	}
}

// firstWord returns the length of the part of piece that merges by itself.
func (b *bpe) firstWord(piece string) int {
	if b.gluesSpace == nil {
		return len(piece)
	}
	for at := 1; ; at++ {
		i := strings.Index(piece[at:], spaceMark)
		if i < 0 {
			return len(piece)
		}
		at += i
		// A character outside the vocabulary becomes tokens that end otherwise.
		last, size := utf8.DecodeLastRuneInString(piece[:at])
		if !b.gluesSpace[last] && b.id(piece[at-size:at]) != noToken {
			return at
		}
	}
}

// alphabet gives each byte the printable letter that GPT-2 chose for it.
var alphabet, byteOfLetter = func() (letters [256]rune, bytes map[rune]byte) {
	bytes = map[rune]byte{}
	spare := rune(256)
	for b := range letters {
		letters[b] = rune(b)
		if b <= ' ' || b >= 0x7F && b <= 0xA0 || b == 0xAD {
			letters[b] = spare
			spare++
		}
		bytes[letters[b]] = byte(b)
	}
	return letters, bytes
}()
