package datasets

// visionArenaKind has its messages in a list of lists: under "turns" in the
// benchmark, and under "conversation" in VisionArena-Chat.
var visionArenaKind = &kind{
	name: "vision-arena",
	is: func(r *row) bool {
		rounds, _ := r.get("turns", "conversation").list()
		return len(rounds) > 0 && holdsRows(rounds[0])
	},
	read: readVisionArena,
}

func readVisionArena(dec *rowDecoder, r *row, s *Sample) error {
	if !r.has("turns") && !r.has("conversation") {
		return r.lacks("turns")
	}
	var messages []value
	for _, round := range r.get("turns", "conversation").items() {
		for _, message := range round.items() {
			if message.has("content") && message.get("role").isNull() {
				message = message.get("content") // the user's
			}
			messages = append(messages, message)
		}
	}
	return dec.readTurns(r, messages, s)
}
