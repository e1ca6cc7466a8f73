package trace

import (
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

const (
	headLine  = `{"tokentape_trace":1}` + "\n"
	lineStart = `{"at":0,"target":"/v1/completions",`
	endLine   = "\n" + `{"end":true}` + "\n"
)

func TestALineOfTooManyValuesIsRefused(t *testing.T) {
	for _, start := range []string{`"body":[`, `"headers":[`, `"shape":{"turns":[`, `"filler":{"hash_ids":[`} {
		_, err := read(t, headLine+lineStart+start+strings.Repeat("[],", freeValues))
		failsWith(t, err, ":2: too many JSON values: the limit is 1,048,576")
	}
}

func TestTheDensestLinesThatAreWrittenCanBeRead(t *testing.T) {
	ids := `"filler":{"backend":"openai","tokens":16777216,"block_tokens":16,"hash_ids":[` + strings.Repeat("0,", 1<<20-1) + "0]}}"
	equal(t, must(read(t, headLine+lineStart+ids+endLine)).Len(), 1)
}

func TestALongLineIsReadWholeFromShortReads(t *testing.T) {
	body := strings.Repeat("0123456789", 1<<21)
	in := iotest.HalfReader(strings.NewReader(headLine + lineStart + `"body":"` + body + `"}` + endLine))
	equal(t, textOf(all(open(t, Options{Stdin: in}, "-"))[0]) == body, true)
}

type cancelling struct {
	io.Reader
	cancel func()
	reads  int
}

func (c *cancelling) Read(p []byte) (int, error) {
	c.cancel()
	c.reads++
	return c.Reader.Read(p)
}

func TestALongLineHeedsTheContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	start := strings.NewReader(headLine + lineStart + `"body":"` + strings.Repeat("a", 1<<20))
	rest := &cancelling{Reader: strings.NewReader(strings.Repeat("a", 8<<20)), cancel: cancel}
	_, err := Open(ctx, []string{"-"}, Options{Stdin: io.MultiReader(start, rest)})
	if !errors.Is(err, context.Canceled) || rest.reads != 1 {
		t.Errorf("Open gave %v after %d more reads", err, rest.reads)
	}
}
