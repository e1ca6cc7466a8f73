package prefix

import (
	"fmt"
	"testing"
)

func TestBreaksAreFoundAfterTheOldestPromptsAreForgotten(t *testing.T) {
	const planted = 1000
	var finder BreakFinder
	for i := range keptPrompts + planted {
		text := fmt.Sprint(i)
		if i >= keptPrompts {
			text += ": the same long line follows the number in each of the last prompts, and nothing else does."
		}
		read := func() (*Layout, error) {
			l := &Layout{Path: func(Field) string { return "prompt" }}
			l.AddText(Field{}, text, 0, float64(len(text))/4)
			return l, nil
		}
		l, _ := read()
		if err := finder.Add(l, read); err != nil {
			t.Fatal(err)
		}
	}
	if got := finder.Breaks().Places; len(got) != 1 || got[0].Requests != planted-1 || len(finder.prompts) != keptPrompts {
		t.Errorf("got %+v, with %d prompts kept", got, len(finder.prompts))
	}
}
