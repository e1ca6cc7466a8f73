package job

import (
	"fmt"
	"testing"
)

func TestLongestSessions(t *testing.T) {
	small, large := recordChats(t, 100), recordChats(t, 100<<20)
	for _, test := range []struct {
		capture   []string
		selection Selection
		want      string
	}{
		{small, Selection{}, "run/0 10m1s: first 0s, turn 9m59s, c0ffee 3m1s: first 0s, turn 2m59s, run/2 1m1s: first 0s, turn 59s, "},
		{small, Selection{Where: where(t, "chat=b")}, "run/2 1m1s: first 0s, turn 59s, "},
		{small, Selection{Where: where(t, "model=m0")}, ""},
		{large, Selection{}, "c0ffee 3m1s: first 0s, turn 2m59s, "},
	} {
		c, err := Select(t.Context(), test.capture, test.selection)
		if err != nil {
			t.Fatal(err)
		}
		timelines, err := c.longestSessions(t.Context())
		c.Close()
		got := ""
		for _, s := range timelines {
			got += fmt.Sprintf("%s %v: ", s.Name, s.Lasted)
			for _, n := range s.Tree {
				got += fmt.Sprintf("%s %v, ", n.Kind, n.Wait)
			}
		}
		if err != nil || got != test.want {
			t.Errorf("got  %s (%v)\nwant %s", got, err, test.want)
		}
	}
}
