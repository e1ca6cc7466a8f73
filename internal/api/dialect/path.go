package dialect

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// PathOf returns where a body has a part of a turn, such as messages[2].content[0].text.
// For a part that is not plain text it gives only the turn's path.
func (d *Dialect) PathOf(body []byte, turn, part int) string {
	r, err := d.read(view(body))
	if err != nil || turn >= len(r.Turns) || part >= len(r.Turns[turn].Parts) {
		return ""
	}
	p := r.Turns[turn].Parts[part]
	if p.start == 0 {
		return d.Of(body).TurnPath(turn, r.Turns[0].Role == "system")
	}
	var path string
	for v, found := gjson.Parse(view(body)), true; found && v.Index < p.start; {
		found = false
		v.ForEach(func(key, member gjson.Result) bool {
			if found = member.Index <= p.start && p.start < member.Index+len(member.Raw) && member.Index > v.Index; !found {
				return true
			}
			if v.IsArray() {
				path += fmt.Sprintf("[%d]", key.Int())
			} else {
				path += "." + key.Str
			}
			v = member
			return false
		})
	}
	return strings.TrimPrefix(path, ".")
}

// TurnPath returns where the API keeps a turn of a request, whose first turn may be
// a system prompt. It serves where the body is gone.
func (d *Dialect) TurnPath(turn int, system bool) string {
	switch {
	case d == Responses && system && turn == 0:
		return "instructions"
	case d == Responses:
		return "input[*]" // several items may make one turn
	case (d == Messages || d == OllamaGenerate) && system && turn == 0:
		return "system"
	case d == Messages && system:
		return fmt.Sprintf("messages[%d]", turn-1)
	case d == Messages || d == Chat || d == OllamaChat:
		return fmt.Sprintf("messages[%d]", turn)
	}
	return "prompt"
}
