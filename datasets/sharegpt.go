package datasets

import "fmt"

// shareGPTKind is a list of messages in each row. LLaVA and LLaVA-OneVision
// add images to it.
var shareGPTKind = &kind{
	name: "sharegpt",
	is:   func(r *row) bool { return messagesField(r) != "" },
	read: readShareGPT,
	countTurns: func(r *row) int {
		messages, _ := r.unpacked(r.get(messagesField(r))).list()
		return len(messages)
	},
}

func messagesField(r *row) string {
	for _, name := range []string{"conversations", "messages", "conversation"} {
		if r.has(name) {
			return name
		}
	}
	return ""
}

func readShareGPT(dec *rowDecoder, r *row, s *Sample) error {
	field := messagesField(r)
	if field == "" {
		return r.lacks("conversations")
	}
	messages, ok := r.unpacked(r.get(field)).list()
	if !ok && !r.get(field).isNull() {
		return fmt.Errorf("%q is not a list of messages", field)
	}
	return dec.readTurns(r, messages, s)
}
