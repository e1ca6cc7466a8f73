package dialect

import (
	"strings"
	"unsafe"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
)

// maxChoices bounds what a reply can make us keep for its choices.
const maxChoices = 1 << 14

type textKind uint8

const (
	answerText textKind = iota
	reasoningText
	toolText
)

// An answer is the state of one choice.
type answer struct {
	begun, open bool
	// incremental is set once SGLang's frames prove not to repeat the text.
	incremental bool
	tokens      capture.Count
	text        *[toolText + 1][]byte
}

type answers struct {
	list        []answer
	begun, open int
	textHeld    int
}

// choiceOf reads a choice's index. Those past maxChoices share the last one.
func choiceOf(index gjson.Result) int { return min(countOf(index).Tokens, maxChoices-1) }

// at returns a choice, which has begun from then on.
func (as *answers) at(choice int) *answer {
	if missing := choice + 1 - len(as.list); missing > 0 {
		as.list = append(as.list, make([]answer, missing)...)
	}
	a := &as.list[choice]
	if !a.begun {
		a.begun, a.open = true, true
		as.begun++
		as.open++
	}
	return a
}

func (as *answers) texts() (text, reasoning string, rest []string) {
	for i, a := range as.list {
		if a.text == nil {
			continue
		}
		for kind, b := range a.text {
			switch {
			case i == 0 && textKind(kind) == answerText:
				text = string(b)
			case i == 0 && textKind(kind) == reasoningText:
				reasoning = string(b)
			case len(b) > 0:
				rest = append(rest, string(b))
			}
		}
	}
	return text, reasoning, rest
}

func (as *answers) dropTexts() {
	for i := range as.list {
		as.list[i].text = nil
	}
	as.textHeld = 0
}

// emit takes generated text, of which an empty one is no output.
func (d *Decoder) emit(choice int, kind textKind, text string) {
	if text != "" {
		d.markOutput(choice, kind)
		d.addText(choice, kind, text)
	}
}

// call takes the name of a tool that is being called.
func (d *Decoder) call(choice int, name string) {
	const maxCalls, maxName = 128, 128
	d.emit(choice, toolText, name)
	if name != "" && choice == 0 && d.reply.HasText && len(d.reply.Calls) < maxCalls {
		d.reply.Calls = append(d.reply.Calls, strings.Clone(name[:min(len(name), maxName)]))
	}
}

func (d *Decoder) markOutput(choice int, kind textKind) {
	// vLLM ends each clip of a long transcription with a finish reason.
	if a := d.answers.at(choice); !a.open {
		a.open = true
		d.answers.open++
	}
	if kind == toolText && choice == 0 {
		d.reply.ToolCall = true
	}
	d.usage.outputInFrame, d.progress.Finish = true, true
	d.repeat.effects++
	if !d.streamed() {
		return
	}
	outputs := d.progress.Outputs
	if last := len(outputs) - 1; last >= d.frameStart && outputs[last].Choice == int32(choice) {
		outputs[last].Reasoning = outputs[last].Reasoning && kind == reasoningText
		return
	}
	d.progress.Outputs = append(d.progress.Outputs, Output{Choice: int32(choice), Reasoning: kind == reasoningText})
}

func (d *Decoder) addText(choice int, kind textKind, text string) {
	d.reply.TextSize += len(text)
	if !d.reply.HasText {
		return
	}
	a := d.answers.at(choice)
	if a.text == nil {
		a.text = new([toolText + 1][]byte)
		d.answers.textHeld += int(unsafe.Sizeof(*a.text))
	}
	before := cap(a.text[kind])
	a.text[kind] = append(a.text[kind], text...)
	d.answers.textHeld += cap(a.text[kind]) - before
}

// finish ends a choice, and returns the one that it ended: some builds of
// llama.cpp give every finish frame the index 0.
func (d *Decoder) finish(choice int, reason string) int {
	as := &d.answers
	d.repeat.effects++
	if !as.at(choice).open && choice == 0 && as.open > 0 {
		for !as.list[choice].open {
			choice++
		}
	}
	if a := &as.list[choice]; a.open {
		a.open = false
		as.open--
		d.progress.Finish, d.usage.finishedSince = true, true
	}
	if reason != "" && reason != d.reply.FinishReason {
		d.reply.FinishReason = identifier(reason)
	}
	// vLLM and SGLang give up on a request with no other sign than this.
	if reason == "abort" || reason == "error" {
		d.failAs(reason, "")
	}
	return choice
}

// close ends a reply that has one choice and no later frame.
func (d *Decoder) close(reason string) {
	d.finish(0, reason)
	d.reply.Closed = true
}

// identifier returns a copy of s, or "" if s could be free text.
func identifier(s string) string {
	const maxIdentifier = 64
	other := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-' && r != '.'
	}
	if len(s) > maxIdentifier || strings.ContainsFunc(s, other) {
		return ""
	}
	return strings.Clone(s)
}
