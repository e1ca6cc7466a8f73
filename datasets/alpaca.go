package datasets

// alpacaKind has an instruction, an optional input to it, an output, and
// perhaps the turns before.
var alpacaKind = &kind{
	name: "alpaca",
	is:   func(r *row) bool { return r.has("instruction") && !r.has("prompt") },
	read: readAlpaca,
}

func readAlpaca(dec *rowDecoder, r *row, s *Sample) error {
	if err := r.need("instruction"); err != nil {
		return err
	}
	example := r.value
	if instances := r.get("instances").items(); len(instances) > 0 { // Self-Instruct's tasks
		example = instances[0]
	}
	if err := r.checkText("instruction"); err != nil {
		return err
	}
	if err := example.checkText("input", "context"); err != nil {
		return err
	}
	prompt := withInput(r.get("instruction"), example.filled("input", "context"))
	if err := dec.readWithHistory(r, []value{prompt}, s); err != nil {
		return err
	}
	// A set of preferences lists the better output first.
	if outputs := example.filled(replyFields...).items(); len(outputs) > 0 {
		if output, _ := outputs[0].text(); output != "" {
			s.Turns = append(s.Turns, Turn{Role: Assistant, Text: output})
		}
	}
	return nil
}

// withInput joins two texts with an empty line, or returns the one that is not blank.
func withInput(instruction, input value) value {
	first, _ := instruction.text()
	second, _ := input.text()
	switch {
	case input.isEmpty():
		return value{first}
	case instruction.isEmpty():
		return value{second}
	}
	return value{first + "\n\n" + second}
}
