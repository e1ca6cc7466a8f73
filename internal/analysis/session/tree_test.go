package session

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/capture"
)

func TestTree(t *testing.T) {
	const first, second, third = "Count the stars of the northern sky", "List the rivers that cross a border", "Measure the longest of those rivers"
	s := &script{form: form{api: "chat"}}
	a := s.root("A", "Write an atlas.")
	a.send(0, delegate(first, second))
	b, c := a.child("B", first), a.child("C", second)
	b.send(1.5, look("north"))
	c.send(2, delegate(third))
	b.results("many").fail(3, 503)
	c.child("D", third).send(3.25, text("It runs for 2,850 kilometres."))
	b.send(4.5, text("There are about 4,500 of them."))
	c.results("It runs for 2,850 kilometres.").send(5, text("The Danube crosses the most borders."))
	a.results("There are about 4,500 of them.", "The Danube crosses the most borders.").send(8, text("Here is the atlas."))

	linkOf := s.link(t, &Linker{})
	var xs []*capture.Exchange
	var links []Link
	for _, one := range s.steps {
		xs, links = append(xs, one.x), append(links, linkOf[one.name])
	}
	draw := func(tree []Node) (text string) {
		for _, n := range tree {
			text += fmt.Sprint("\n", strings.Repeat("  ", n.Depth), n.Run, " ", n.Kind, " ", n.Wait)
			for _, i := range n.After {
				text += " " + tree[i].Run
			}
		}
		return text
	}
	// Each request takes a second.
	if got, want := draw(Tree(xs, links)), `
A1 first 0s
  B1 spawn 500ms A1
  B2 turn 500ms B1
  B3 retry 500ms B2
  C1 spawn 1s A1
    D1 spawn 250ms C1
  C2 join 750ms C1 D1
A2 join 2s A1 B3 C2`; got != want {
		t.Errorf("got%s\nwant%s", got, want)
	}
	if got, want := draw(Tree(xs[1:4], links[1:4])), `
B1 first 0s
B2 turn 500ms B1
C1 first 0s`; got != want {
		t.Errorf("without the root, got%s\nwant%s", got, want)
	}
}
