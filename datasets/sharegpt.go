package datasets

import "fmt"

// shareGPTKind is a list of messages, pairs or bare texts in each row, or a row
// that is such a list. LLaVA and LLaVA-OneVision add images to it.
var shareGPTKind = &kind{
	name: "sharegpt",
	is: func(r *row) bool {
		_, bare := r.list()
		return bare || messagesField(r) != ""
	},
	read: func(dec *rowDecoder, r *row, s *Sample) error {
		messages, err := messagesOf(r)
		if err != nil {
			return err
		}
		return dec.readTurns(r, messages, s)
	},
	countTurns: func(r *row) int {
		messages, _ := messagesOf(r)
		return len(unpaired(messages))
	},
}

func messagesField(r *row) string {
	if name := r.nameOf(messagesFields...); name != "" || r.nameOf("prompt", "instruction") != "" {
		return name
	}
	for _, name := range looseMessagesFields {
		items, ok := r.get(name).list()
		switch {
		case !ok:
		case name == "data" && len(items) > 0 && !isText(items[0]) && items[0].nameOf(speakerFields...) == "":
			// These are a document's rows, not the turns of one conversation.
		case len(promptCandidates(r)) == 0, len(items) > 0 && items[0].nameOf(speakerFields...) != "":
			return name
		}
	}
	// Under any other name, such as "chosen_messages", only known roles can tell.
	for _, name := range r.keys() {
		if roles[speakerOf(r.get(name).first())] != "" && len(promptCandidates(r)) == 0 {
			return name
		}
	}
	return ""
}

func messagesOf(r *row) ([]value, error) {
	messages, ok := r.list()
	if !ok {
		field := messagesField(r)
		if field == "" {
			return nil, r.lacks("conversations")
		}
		if messages, ok = r.unpacked(r.get(field)).list(); !ok && !r.get(field).isNull() {
			return nil, notMessages(field, r.get(field))
		}
	}
	if len(messages) > maxTurns {
		return nil, errManyTurns
	}
	return alternating(messages), nil
}

func notMessages(field string, v value) error {
	switch text := v.label(); {
	case text == "":
		return fmt.Errorf("%q is not a list of messages", field)
	case text[0] == '[':
		return fmt.Errorf("%q is not valid JSON; write the list with json.dumps, not as Python prints it", field)
	}
	return fmt.Errorf("%q is not a list of messages; --prompt-field %s sends its text as one prompt", field, field)
}
