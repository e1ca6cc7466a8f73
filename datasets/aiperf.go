package datasets

import (
	"cmp"
	"fmt"
	"strconv"
)

// aiperfKind is prompts on Mooncake's schedule, as AIPerf takes them: a request in
// each row, or the turns of a session.
var aiperfKind = &kind{
	name:     "aiperf",
	timed:    true,
	timeless: func(r *row) bool { return lacksSchedule(r) && !r.has("turns") },
	is: func(r *row) bool {
		if turns, _ := r.get("turns").list(); len(turns) > 0 {
			return turns[0].has("text") && turns[0].nameOf(speakerFields...) == ""
		}
		return r.has("text_input") || r.has("messages", "output_length") && !lacksSchedule(r)
	},
	readMany: readAIPerf,
}

func readAIPerf(dec *rowDecoder, r *row, add addSample) error {
	session := r.get("session_id").label()
	turns, ok := r.get("turns").list()
	if !ok {
		add(func(s *Sample) error { return dec.readScheduledPrompt(r, session, s) })
		return nil
	}
	if len(turns) > maxAIPerfTurns {
		return fmt.Errorf("the session has more than %d turns", maxAIPerfTurns)
	}
	session = cmp.Or(session, dec.unique("row "+strconv.Itoa(dec.next)))
	var history []Turn
	for _, turn := range turns {
		more := add(func(s *Sample) error {
			inner := *r
			inner.value = turn
			err := dec.readScheduledPrompt(&inner, session, s)
			history = append(history, s.Turns...)
			s.Turns, r.unpackedValues = history[:len(history):len(history)], inner.unpackedValues
			return err
		})
		if !more {
			break
		}
	}
	return nil
}

// maxAIPerfTurns bounds work that grows with its square: each turn sends all before it.
const maxAIPerfTurns = 1 << 12

func (dec *rowDecoder) readScheduledPrompt(r *row, session string, s *Sample) (err error) {
	if err := dec.schedule(r.value, session, s); err != nil {
		return err
	}
	if s.OutputTokens, err = r.anyCount(outputLengthFields...); err != nil {
		return err
	}
	prompt := r.get("text_input", "messages", "text", "prompt")
	if field := dec.options.PromptField; field != "" {
		prompt = r.get(field)
	}
	switch {
	case prompt.isNull() && r.has("input_length"):
		return readHashed(r, 512, s)
	case prompt.isNull():
		return noPromptField(r, cmp.Or(dec.options.PromptField, "text_input"))
	case r.has("messages"):
		prompt = r.unpacked(prompt)
	}
	err = dec.readTurns(r, prompt.items(), s)
	s.ID = ""
	return err
}
