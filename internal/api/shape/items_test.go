package shape

import (
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

func shapeOfItems(t *testing.T, items string, reply dialect.Reply) *Shape {
	t.Helper()
	request := content.Open(dialect.Responses, nil, []byte(`{"input":[`+items+`]}`))
	s, err := NewTaker([]byte("key"), nil).Take(Source{Request: request, Reply: reply})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestEveryItemKeepsItsSizeAndHash(t *testing.T) {
	text := strings.Repeat("some words to fill it ", 500)
	for _, item := range []string{
		`{"type":"additional_tools","role":"developer","tools":[{"description":"TEXT"}]}`,
		`{"type":"agent_message","content":[{"type":"encrypted_content","encrypted_content":"TEXT"}]}`,
		`{"type":"custom_tool_call","name":"exec","input":"TEXT"}`,
		`{"type":"novel","novelty":"TEXT"}`,
	} {
		lastHash := func(s *Shape) uint64 {
			blocks := s.Turns[0].Parts[0].Blocks
			return blocks[len(blocks)-1].Hash()
		}
		s := shapeOfItems(t, strings.Replace(item, "TEXT", text, 1), dialect.Reply{})
		_, body, err := NewFiller(nil).Fill(s)
		if err != nil || len(body) < len(text)*9/10 || len(body) > len(text)*11/10 {
			t.Fatalf("%s of %d bytes is filled with %d: %v", item, len(text), len(body), err)
		}
		if other := shapeOfItems(t, strings.Replace(item, "TEXT", "S"+text[1:], 1), dialect.Reply{}); lastHash(other) == lastHash(s) {
			t.Errorf("%s has the same hash with another text", item)
		}
	}
}

func TestAReplyIsFoundAmongOtherItems(t *testing.T) {
	const question, answer = `{"role":"user","content":"q"}`, `{"role":"assistant","content":"a"}`
	first := shapeOfItems(t, question, dialect.Reply{HasText: true, Text: "a"})
	for _, items := range []string{
		answer + `,{"type":"agent_message","content":"done"}`,
		answer + `,{"type":"novel"}`,
		`{"type":"web_search_call"},{"type":"image_generation_call","result":"AAAA"},` + answer,
	} {
		if second := shapeOfItems(t, question+","+items, dialect.Reply{}); second.Turns[1].Key != first.Next {
			t.Errorf("the reply is not found in %s", items)
		}
	}
}
