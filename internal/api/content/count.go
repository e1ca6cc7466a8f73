package content

import (
	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// A Counter counts the tokens of a text by a tokenizer. The nil Counter estimates them.
type Counter func(text string) int

// Text returns the length of the texts together.
func (c Counter) Text(texts ...string) capture.Count {
	total := capture.Count{Source: capture.FromTokenizer}
	if c == nil {
		c, total.Source = Estimate, capture.Estimated
	}
	for _, text := range texts {
		if text != "" {
			total.Tokens += c(text)
		}
	}
	return total
}

// Answer returns the length of all the output of a reply that has its text.
func (c Counter) Answer(r dialect.Reply) capture.Count {
	return c.Text(append([]string{r.Text, r.Reasoning}, r.Rest...)...)
}

// Prompt returns the length of a request's prompt, without any chat template. It
// has none if the request cannot be read or has media, whose tokens only the
// engine knows.
func (c Counter) Prompt(request *Request) capture.Count {
	r, _ := request.Prompt()
	return c.total(c.tally(r))
}

// A tally is the count of a prompt, or of some of its turns.
type tally struct {
	tokens, ids int
	// items counts the turns and their parts.
	items int
	// unknown says that some of it cannot be counted.
	unknown bool
}

func (c Counter) tally(r dialect.Request) (t tally) {
	texts := []string{r.Tools}
	for _, turn := range r.Turns {
		t.items += 1 + len(turn.Parts)
		t.unknown = t.unknown || len(turn.Parts) == 0 && turn.Role == ""
		for _, p := range turn.Parts {
			switch {
			case p.Kind.IsText():
				texts = append(texts, p.Name+p.Text)
			case p.Kind == dialect.TokenIDs:
				t.ids += len(p.IDs)
			case p.Kind == dialect.Reasoning: // chat templates leave out that of earlier turns
			default:
				t.unknown = true
			}
		}
	}
	if !t.unknown {
		t.tokens = c.Text(texts...).Tokens
	}
	return t
}

func (c Counter) total(t tally) capture.Count {
	if t.items == 0 || t.unknown {
		return capture.Count{}
	}
	total := c.Text()
	if t.tokens == 0 && t.ids > 0 {
		total.Source = capture.FromTokenizer // the client's own
	}
	total.Tokens = t.tokens + t.ids
	return total
}
