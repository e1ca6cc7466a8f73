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
	// called says that it called a tool.
	called bool
	// incremental is set once SGLang's frames prove not to repeat the text.
	incremental bool
	tokens      capture.Count
	text        *[toolText + 1][]byte
}

type answers struct {
	list        []answer
	begun, open int
	textHeld    int
	// last is the choice of the latest output. interleaved says that output has gone
	// back to a lower one, or on to another after a finish.
	last        int
	interleaved bool
	finishes    int
	// hadOutput says that any has had output, and reasoned that some was reasoning.
	hadOutput, reasoned bool
}

// renumbered reports whether all is one answer, whatever its indexes say: some
// servers put the number of the token or of the content block there.
func (as *answers) renumbered() bool {
	return len(as.list) > 1 && as.finishes == 1 && !as.interleaved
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

// describe sets what r says of the choices and their texts.
func (as *answers) describe(r *Reply) {
	r.Choices, r.Renumbered = as.begun, as.renumbered()
	r.Finished = r.Closed || r.Renumbered || as.begun > 0 && as.open == 0
	if r.Renumbered {
		r.Choices = 1
	}
	var text, reasoning strings.Builder
	for i, a := range as.list {
		first := i == 0 || r.Renumbered
		r.ToolCall = r.ToolCall || first && a.called
		if a.text == nil || !r.HasText {
			continue
		}
		if first {
			text.Write(a.text[answerText])
			reasoning.Write(a.text[reasoningText])
		}
		for kind, b := range a.text {
			if len(b) > 0 && (!first || textKind(kind) == toolText) {
				r.Rest = append(r.Rest, string(b))
			}
		}
	}
	r.Text, r.Reasoning = text.String(), reasoning.String()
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

func (d *Decoder) markOutput(choice int, kind textKind) {
	as := &d.answers
	a := as.at(choice)
	// vLLM ends each clip of a long transcription with a finish reason.
	if !a.open {
		a.open = true
		as.open++
	}
	as.interleaved = as.interleaved || choice < as.last || choice > as.last && as.finishes > 0
	as.last, as.hadOutput, as.reasoned = choice, true, as.reasoned || kind == reasoningText
	a.called = a.called || kind == toolText
	d.usage.outputInFrame, d.progress.Finish, d.frame = true, true, workFrame
	d.repeat.effects++
	if !d.Streamed() {
		return
	}
	if o := d.outputInFrame(choice); o != nil {
		o.Reasoning, o.Blank = (o.Reasoning || o.Blank != 0) && kind == reasoningText, 0
		return
	}
	d.progress.Outputs = append(d.progress.Outputs, Output{Choice: int32(choice), Reasoning: kind == reasoningText})
}

func (d *Decoder) outputInFrame(choice int) *Output {
	if last := len(d.progress.Outputs) - 1; last >= d.frameStart && d.progress.Outputs[last].Choice == int32(choice) {
		return &d.progress.Outputs[last]
	}
	return nil
}

// blank notes a frame in which a choice could have had output, unless it had some.
// Before any output, gateways send such frames to keep the connection open.
func (d *Decoder) blank(choice int, kind Blank) {
	if !d.Streamed() || d.outputInFrame(choice) != nil {
		return
	}
	d.progress.Outputs = append(d.progress.Outputs, Output{Choice: int32(choice), Blank: kind})
	d.repeat.effects++
	if d.idle(); d.answers.hadOutput {
		d.passOver()
	}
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
	d.passOver()
	as.finishes++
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
	d.assembly.finish(choice, reason)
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
