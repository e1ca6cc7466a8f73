package datasets

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/skip"
)

// imageMarker stands in a text where LLaVA-style datasets want an image.
const imageMarker = "<image>"

// conversation gathers the turns of one row.
type conversation struct {
	*rowDecoder
	row   *row
	turns []Turn
	// slots has a turn's index for each image that the turn asks for.
	slots      []int
	audioSlots []audioSlot
	calls      int
	unanswered []string
}

// readTurns fills s from a list of messages and the fields around it.
func (dec *rowDecoder) readTurns(r *row, messages []value, s *Sample) (err error) {
	for _, name := range []string{"video", "videos"} {
		if slices.ContainsFunc(r.get(name).items(), func(v value) bool { return !v.isEmpty() }) {
			return skip.For("video in a conversation")
		}
	}
	if messages = unpaired(messages); len(messages) > maxTurns {
		return errManyTurns
	}
	c := conversation{rowDecoder: dec, row: r, turns: make([]Turn, 0, len(messages))}
	for i, message := range messages {
		if err := c.add(message); err != nil {
			return fmt.Errorf("turn %d: %w", i+1, err)
		}
	}
	if err := c.placeImages(); err != nil {
		return err
	}
	if err := c.placeAudio(); err != nil {
		return err
	}
	s.ID, s.Turns = r.get("id", "question_id", "conversation_id").label(), c.turns
	if s.System, err = readSystem(r); err != nil {
		return err
	}
	s.Tools, err = readTools(r)
	return err
}

// readSystem returns a system prompt that lies beside the messages, as text or as parts.
func readSystem(r *row) (string, error) {
	system := r.filled(systemFields...)
	if system.has("parts") {
		system = system.get("parts")
	}
	text, err := textOfPart(value{map[string]any{"text": system.v}}, "text")
	if err != nil {
		return "", fmt.Errorf("%q is not text", r.nameOf(systemFields...))
	}
	return text, nil
}

// speakerOf returns the name of a message's speaker, in lower case.
func speakerOf(message value) string {
	speaker := message.get(speakerFields...)
	return cmp.Or(lower(speaker), lower(speaker.get("role")))
}

// add takes a message with a role, or bare text as the user's.
func (c *conversation) add(message value) error {
	t, speaker, content := Turn{Role: User}, "", message
	if !isText(message) {
		if speaker, content = speakerOf(message), message.filled(contentFields...); speaker == "" {
			return fmt.Errorf("a message needs a speaker, and has %w", message.lacks("role"))
		}
		if content.isNull() && message.nameOf(contentFields...) == "" && !message.hasAny("tool_calls", "function_call") && !message.hasAny(reasoningFields...) {
			return fmt.Errorf("a message needs a text, and has %w", message.lacks("content"))
		}
		t.Role = cmp.Or(roles[speaker], Role(speaker))
	}
	isCall := speaker == "function_call" || speaker == "tool_call"
	if (t.Role == Tool || isCall) && isRecord(content) {
		data, err := content.json()
		if err != nil {
			return errors.New("the content is not valid JSON")
		}
		content = value{string(data)}
	}
	before := len(c.turns)
	calls, err := c.addContent(&t, content)
	if err != nil {
		return err
	}
	switch t.Role {
	case Assistant:
		calls = append(calls, c.row.unpacked(message.filled("tool_calls", "function_call")).items()...)
		if isCall {
			calls = c.row.unpacked(content).items()
		}
		c.addCalls(&t, calls)
		t.TextIsCalls = t.ToolCalls != nil && isCall
		if t.Reasoning == "" {
			t.Reasoning, _ = message.filled(reasoningFields...).text()
		}
		if t.Text == "" && t.ToolCalls == nil {
			if slices.ContainsFunc(calls, value.holdsSomething) {
				return skip.For("a tool call without a name")
			}
			t.Text, t.Reasoning = t.Reasoning, "" // or the turn would be sent empty
		}
	case Tool:
		t.ToolCallID = message.get("tool_call_id").label()
		if len(c.unanswered) > 0 {
			t.ToolCallID, c.unanswered = cmp.Or(t.ToolCallID, c.unanswered[0]), c.unanswered[1:]
		}
	}
	// Anthropic's message of tool results has become the tools' own turns.
	if len(c.turns) == before || t.Text != "" || t.HasMedia() || t.ToolCalls != nil {
		c.turns = append(c.turns, t)
	}
	return nil
}

func (c *conversation) addImage(t *Turn, source value) error {
	a, err := c.asset(imageMedium, c.row, source)
	if err == nil {
		t.Images = append(t.Images, &a.Media)
	}
	return err
}

// placeImages gives the row's images to the turns that ask for them, and the
// rest to the user's first.
func (c *conversation) placeImages() error {
	images := c.row.unpacked(c.row.get(imageFields...)).items()
	if listed := c.row.get("file_name"); len(images) == 0 && imageName.MatchString(listed.label()) {
		images = []value{listed} // the metadata of a folder of images
	}
	if len(images) == 0 {
		images = columnsOf(imageMedium, c.row)
	}
	first := slices.IndexFunc(c.turns, func(t Turn) bool { return t.Role == User })
	for i, source := range images {
		turn := first
		if i < len(c.slots) {
			turn = c.slots[i]
		}
		if turn < 0 || turn >= len(c.turns) || source.isEmpty() {
			continue
		}
		if err := c.addImage(&c.turns[turn], source); err != nil {
			return err
		}
	}
	return nil
}

// addCalls takes calls as {name, arguments}, bare or under "function". What is
// not a call stays the turn's text.
func (c *conversation) addCalls(t *Turn, calls []value) {
	c.unanswered = nil
	for _, call := range calls {
		call = c.row.unpacked(call)
		function := call
		if call.has("function") {
			function = call.get("function")
		}
		name := function.get("name").label()
		if name == "" {
			continue
		}
		arguments := function.get("arguments", "input", "args", "parameters").textOrJSON()
		c.calls++
		// Mistral's chat templates insist on nine letters or digits.
		id := cmp.Or(call.get("id").label(), fmt.Sprintf("call%05d", c.calls))
		t.ToolCalls = append(t.ToolCalls, ToolCall{ID: id, Name: name, Arguments: cmp.Or(arguments, "{}")})
		c.unanswered = append(c.unanswered, id)
	}
}

// readTools returns tools in the form of OpenAI's chat API.
func readTools(r *row) (json.RawMessage, error) {
	v := r.unpacked(r.filled(toolsFields...))
	if function := r.get("function"); v.isNull() && holdsRows(function) { // the Berkeley leaderboard's
		v = function
	}
	if v.isEmpty() {
		return nil, nil
	}
	if _, isText := v.text(); isText {
		return nil, skip.For("tools that are not JSON")
	}
	var tools []string
	for _, tool := range v.items() {
		tool = r.unpacked(tool)
		data, err := tool.json()
		if err != nil {
			return nil, skip.For("tools that are not JSON")
		}
		if tool.has("function") {
			tools = append(tools, string(data))
		} else {
			tools = append(tools, `{"type":"function","function":`+string(data)+`}`)
		}
	}
	if tools == nil {
		return nil, nil
	}
	return json.RawMessage("[" + strings.Join(tools, ",") + "]"), nil
}
