package load

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// ofTurns yields a request for the first user turn of a row or, with EveryTurn,
// for each. A request holds the turns up to its own.
func (d *rowReader) ofTurns(s *datasets.Sample, yield func(*Request, error) bool) {
	api, turns := d.backend(dialect.ChatBackend), Playable(s)
	input := d.count.Text(string(s.Tools))
	var parent string
	number, replyTurn := 0, 0
	for i, turn := range turns {
		d.addTokens(&input, turn)
		if isHistory := s.History > 0 && len(turns)-i > len(s.Turns)-s.History; isHistory || turn.Role != datasets.User {
			continue
		}
		id, stated := strconv.Itoa(s.Row), s.OutputTokens
		if number++; number > 1 {
			id, stated = id+"."+strconv.Itoa(number), 0
		}
		var reply datasets.Turn
		if i+1 < len(turns) && turns[i+1].Role == datasets.Assistant {
			reply = turns[i+1]
		}
		output := d.statedOutput(api, stated, capture.FromTokenizer)
		usualCap := defaultOutputLen
		if Reference(turn) != "" {
			usualCap = TranscriptCap
		} else if output.Tokens == 0 && api.Dialect().Generates() && reply.Text != "" {
			output = d.count.Text(reply.Reasoning + reply.Text)
		}
		prompt := Prompt{Turns: turns[:i+1], Tools: s.Tools, MaxTokens: cmp.Or(output.Tokens, usualCap)}
		r, err := d.request(id, api, prompt)
		r.Input, r.Output, r.Parent, r.ReplyTurn = input, output, parent, replyTurn
		if s.InputTokens > 0 {
			r.Input.Tokens = s.InputTokens
		}
		if !yield(r, err) || !d.EveryTurn {
			return
		}
		parent, replyTurn = id, 0
		if api == dialect.ChatBackend && reply.Role == datasets.Assistant && reply.ToolCalls == nil {
			replyTurn = i + 1
		}
	}
}

// ofHistory makes one request of all the turns of a row that has a time of its own.
func (d *rowReader) ofHistory(s *datasets.Sample) (*Request, error) {
	api, turns := d.backend(dialect.ChatBackend), Playable(s)
	output := d.statedOutput(api, s.OutputTokens, capture.FromTokenizer)
	r, err := d.request(strconv.Itoa(s.Row), api, Prompt{Turns: turns, Tools: s.Tools, MaxTokens: cmp.Or(output.Tokens, defaultOutputLen)})
	r.Input, r.Output = d.count.Text(string(s.Tools)), output
	for _, turn := range turns {
		d.addTokens(&r.Input, turn)
	}
	// The reply to the turn before goes where Playable left room for it.
	if before := len(turns) - 2; api == dialect.ChatBackend && !d.Unlinked && before > 0 && len(s.Turns) > 1 && s.Turns[len(s.Turns)-2].Role == datasets.User {
		r.ReplyTurn = before
	}
	d.schedule(r, s)
	return r, err
}

func (d *rowReader) addTokens(input *capture.Count, turn datasets.Turn) {
	if input.Tokens += d.count.Text(turn.Text).Tokens; turn.HasMedia() {
		input.Source = capture.Estimated // only the engine knows what an image or a clip costs
	}
}

// An <image> marker says where a dataset's own model wanted an image. An engine adds its own.
var withoutMarkers = strings.NewReplacer("<image>\n", "", "\n<image>", "", "<image>", "")

// Playable returns the turns of s as a chat template accepts them: the system
// prompt first, no reply before the first question, and one between any two.
func Playable(s *datasets.Sample) []datasets.Turn {
	turns := make([]datasets.Turn, 0, len(s.Turns)+1)
	if s.System != "" {
		turns = append(turns, datasets.Turn{Role: datasets.System, Text: s.System})
	}
	opening := slices.IndexFunc(s.Turns, func(t datasets.Turn) bool {
		return t.Role == datasets.User && (strings.TrimSpace(t.Text) != "" || t.HasMedia())
	})
	for i, turn := range s.Turns {
		if i < opening && turn.Role != datasets.System {
			continue
		}
		if i > opening && turn.Role == datasets.User && s.Turns[i-1].Role == datasets.User {
			turns = append(turns, datasets.Turn{Role: datasets.Assistant})
		}
		if len(turn.Images) > 0 {
			turn.Text = withoutMarkers.Replace(turn.Text)
		}
		turns = append(turns, turn)
	}
	return turns
}
