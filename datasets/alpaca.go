package datasets

import "strings"

// alpacaKind has an instruction, an optional input to it, and an output.
var alpacaKind = &kind{
	name: "alpaca",
	is:   func(r *row) bool { return r.has("instruction") && !r.has("prompt") },
	read: readAlpaca,
}

func readAlpaca(dec *rowDecoder, r *row, s *Sample) error {
	if err := r.need("instruction"); err != nil {
		return err
	}
	var texts [3]string
	for i, names := range [][]string{{"instruction"}, {"input", "context"}, {"output", "response"}} {
		var err error
		if texts[i], err = r.textOf(names...); err != nil {
			return err
		}
	}
	prompt, input, output := texts[0], texts[1], texts[2]
	if strings.TrimSpace(input) != "" {
		prompt += "\n\n" + input
	}
	if err := dec.readTurns(r, []value{{prompt}}, s); err != nil {
		return err
	}
	if output != "" {
		s.Turns = append(s.Turns, Turn{Role: Assistant, Text: output})
	}
	return nil
}
