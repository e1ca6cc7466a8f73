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

var roles = map[string]Role{
	"system": System, "developer": System,
	"human": User, "user": User,
	"gpt": Assistant, "assistant": Assistant, "chatgpt": Assistant, "bing": Assistant, "bard": Assistant,
	"model": Assistant, "bot": Assistant, "function_call": Assistant, "tool_call": Assistant,
	"observation": Tool, "tool": Tool, "function": Tool, "function_response": Tool, "tool_response": Tool, "ipython": Tool,
}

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
	if len(messages) > maxTurns {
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
	if s.System, err = r.textOf("system", "system_prompt"); err != nil {
		return err
	}
	s.Tools, err = readTools(r)
	return err
}

// add takes a message with a role, or bare text as the user's.
func (c *conversation) add(message value) error {
	t, speaker, content := Turn{Role: User}, "", message
	if _, isText := message.text(); !isText {
		speaker, content = strings.ToLower(message.get("from", "role").label()), message.get("value", "content", "text")
		if speaker == "" || content.isNull() && !message.has("value") && !message.has("content") && !message.has("tool_calls") {
			return errors.New(`a message needs "from" and "value", or "role" and "content"`)
		}
		t.Role = cmp.Or(roles[speaker], Role(speaker))
	}
	if err := c.addContent(&t, content); err != nil {
		return err
	}
	calls := c.row.unpacked(message.get("tool_calls")).items()
	if speaker == "function_call" || speaker == "tool_call" {
		calls = c.row.unpacked(content).items()
	}
	if t.Role == Assistant {
		c.addCalls(&t, calls)
		t.TextIsCalls = t.ToolCalls != nil && strings.HasSuffix(speaker, "_call")
	}
	if t.Role == Tool {
		t.ToolCallID = message.get("tool_call_id").label()
		if len(c.unanswered) > 0 {
			t.ToolCallID, c.unanswered = cmp.Or(t.ToolCallID, c.unanswered[0]), c.unanswered[1:]
		}
	}
	c.turns = append(c.turns, t)
	return nil
}

// addContent takes text, or a list of parts as in OpenAI's chat API.
func (c *conversation) addContent(t *Turn, content value) error {
	var texts []string
	for _, part := range content.items() {
		text, isText := part.text()
		switch partType := part.get("type").label(); {
		case isText:
			texts = append(texts, text)
		case partType == "text" || partType == "input_text" || partType == "output_text":
			text, err := part.textOf("text")
			if err != nil {
				return err
			}
			texts = append(texts, text)
		case partType == "image" || partType == "image_url" || partType == "input_image":
			source := part.get("image_url", "image", "url", "path")
			if source.isNull() { // it stands for the next of the row's images
				c.slots = append(c.slots, len(c.turns))
			} else if err := c.addImage(t, source); err != nil {
				return err
			}
		case isAudioPart(partType):
			if err := c.addAudioPart(t, part, len(texts) == 0); err != nil {
				return err
			}
		case partType == "":
			return errors.New("the content is neither text nor a list of typed parts")
		default:
			return &skip.Error{Reason: "content other than text, images and audio", Detail: fmt.Sprintf("%.40q", partType)}
		}
	}
	t.Text = strings.Join(texts, "\n")
	if t.Role == User {
		c.slots = append(c.slots, slices.Repeat([]int{len(c.turns)}, strings.Count(t.Text, imageMarker))...)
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
	images := c.row.unpacked(c.row.get("images", "image", "image_files", "image_url", "image_path")).items()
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
		if turn < 0 || source.isEmpty() {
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
		function := call
		if call.has("function") {
			function = call.get("function")
		}
		name := function.get("name").label()
		if name == "" {
			continue
		}
		arguments, isText := function.get("arguments").text()
		if !isText {
			data, _ := function.get("arguments").json()
			arguments = string(data)
		}
		c.calls++
		// Mistral's chat templates insist on nine letters or digits.
		id := cmp.Or(call.get("id").label(), fmt.Sprintf("call%05d", c.calls))
		t.ToolCalls = append(t.ToolCalls, ToolCall{ID: id, Name: name, Arguments: cmp.Or(arguments, "{}")})
		c.unanswered = append(c.unanswered, id)
	}
}

// readTools returns tools in the form of OpenAI's chat API.
func readTools(r *row) (json.RawMessage, error) {
	v := r.unpacked(r.get("tools"))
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
