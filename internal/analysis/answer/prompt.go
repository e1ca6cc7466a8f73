package answer

import (
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// A prompt tells whether the request accounts for something odd in its answer. It
// is parsed only once there is such a thing.
type prompt struct{ request *content.Request }

func (p *prompt) turns() []dialect.Turn {
	r, _ := p.request.Prompt() // one that cannot be read accounts for nothing
	return r.Turns
}

// mentions leaves out the model's own turns, or one fault would excuse all later ones.
func (p *prompt) mentions(text string) bool {
	return slices.ContainsFunc(p.turns(), func(t dialect.Turn) bool {
		return t.Role != "assistant" && slices.ContainsFunc(t.Parts, func(part dialect.Part) bool {
			return part.Kind.IsText() && strings.Contains(part.Text, text)
		})
	})
}

// prefilled reports whether the client began the answer, so that the reply has only the rest.
func (p *prompt) prefilled() bool { return p.last().Role == "assistant" }

func (p *prompt) last() dialect.Turn {
	if turns := p.turns(); len(turns) > 0 {
		return turns[len(turns)-1]
	}
	return dialect.Turn{}
}
