package dialect

import "slices"

// IsAudioType reports whether a JSON string's content is the type of a part that
// holds audio. It is inlined, and for most strings compares only lengths.
func IsAudioType(s []byte) bool { return string(s) == "input_audio" || string(s) == "audio_url" }

// HasAudio reports whether the prompt has an audio part.
func (r Request) HasAudio() bool {
	return slices.ContainsFunc(r.Turns, func(t Turn) bool {
		return slices.ContainsFunc(t.Parts, func(p Part) bool { return p.Kind == Audio })
	})
}

// Clips yields the bytes of each audio part of the prompt, or nil for one that is
// only a link.
func (r Request) Clips(yield func([]byte) bool) {
	for _, t := range r.Turns {
		for _, p := range t.Parts {
			if p.Kind == Audio && !yield(p.Media()) {
				return
			}
		}
	}
}
