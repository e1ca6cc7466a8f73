package datasets

import (
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/skip"
)

// spokenBy returns a message with a role.
func spokenBy(role Role, content value) value {
	return value{map[string]any{"role": string(role), "content": content.v}}
}

func isText(v value) bool {
	_, ok := v.text()
	return ok
}

// alternating gives a list of bare texts to the user and the assistant in turn.
// It returns any other list as it is.
func alternating(items []value) []value {
	if slices.ContainsFunc(items, func(v value) bool { return !isText(v) }) {
		return items
	}
	messages := make([]value, len(items))
	for i, text := range items {
		messages[i] = spokenBy([]Role{User, Assistant}[i%2], text)
	}
	return messages
}

// isPair reports whether an item is a question with its answer, such as
// {"human": ..., "assistant": ...}.
func isPair(item value) bool {
	return item.nameOf(speakerFields...) == "" && item.nameOf(askingFields...) != "" &&
		(item.nameOf(answeringFields...) != "" || item.nameOf(contentFields...) == "")
}

// unpaired replaces each pair, and each inner list, with its messages.
func unpaired(items []value) []value {
	messages := make([]value, 0, len(items))
	for _, item := range items {
		if inner, ok := item.list(); ok {
			messages = append(messages, alternating(inner)...)
			continue
		}
		if !isPair(item) {
			messages = append(messages, item)
			continue
		}
		if system := item.filled(systemFields...); system.holdsSomething() {
			messages = append(messages, spokenBy(System, system))
		}
		question := item.filled(askingFields...)
		if instruction, input := item.get("instruction"), item.get("input"); !instruction.isEmpty() && isText(instruction) && isText(input) {
			question = withInput(instruction, input)
		}
		messages = append(messages, spokenBy(User, question))
		if answer := item.filled(answeringFields...); !answer.isNull() {
			messages = append(messages, spokenBy(Assistant, answer))
		}
	}
	return messages
}

// readWithHistory is readTurns for a prompt that the row's history goes before.
func (dec *rowDecoder) readWithHistory(r *row, prompt []value, s *Sample) error {
	history, _ := r.unpacked(r.filled(historyFields...)).list()
	if len(history) == 0 {
		return dec.readTurns(r, prompt, s)
	}
	if err := dec.readTurns(r, append(alternating(history), prompt...), s); err != nil {
		return err
	}
	s.History = max(0, len(s.Turns)-len(unpaired(prompt)))
	if !slices.ContainsFunc(s.Turns[s.History:], func(t Turn) bool { return strings.TrimSpace(t.Text) != "" || t.HasMedia() }) {
		return skip.For("empty prompt")
	}
	return nil
}
