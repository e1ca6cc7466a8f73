package shape

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

func shapeWithLinks(t *testing.T, key string) *Shape {
	t.Helper()
	const body = `{"model":"\",\"links\":{\"blocks\":[[1}","messages":[{"role":"user","content":"An old question"},{"role":"assistant","content":"An old answer"},
		{"role":"user","content":[{"type":"text","text":"Count the lights. Say which are dark."},{"type":"image_url","image_url":{"url":"u"}}]}]}`
	reply := dialect.Reply{HasText: true, ToolCall: true, Text: "Count the lights", Calls: []string{"f"}, CallIDs: []string{"1"}, Arguments: []string{`{"a":"Say which are dark"}`}}
	s, err := NewTaker([]byte(key), nil).Take(Source{Request: content.Open(dialect.Chat, nil, []byte(body)), Reply: reply})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestLinksAreKeyedAndOnlyOfNewTexts(t *testing.T) {
	one, two := shapeWithLinks(t, "one").Links, shapeWithLinks(t, "two").Links
	quoted := slices.Concat(one.Text.Phrases, one.Arguments[0].Phrases)
	if slices.Sort(quoted); len(quoted) != 2 || !slices.Equal(one.Phrases, quoted) {
		t.Errorf("the request has %v, and the reply %v", one.Phrases, quoted)
	}
	if slices.ContainsFunc(two.Phrases, func(p uint64) bool { return slices.Contains(one.Phrases, p) }) || one.Made[0] == two.Made[0] {
		t.Errorf("two keys gave %+v and %+v", one, two)
	}
}

func TestParseKeysAndWithoutLinks(t *testing.T) {
	want := shapeWithLinks(t, "key")
	data := want.JSON()
	bare, err := Parse(WithoutLinks(data))
	if err != nil || bare.Links != nil || bare.Next != want.Next || bare.Model != want.Model || !strings.Contains(string(data), "phrases") {
		t.Errorf("without links: %+v, %v", bare, err)
	}
	for i := range want.Turns {
		want.Turns[i].Parts = nil
	}
	got, err := ParseKeys(data)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want.Turns, got.Turns) + cmp.Diff(want.Links, got.Links); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
