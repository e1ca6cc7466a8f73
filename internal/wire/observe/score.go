package observe

import (
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/wer"
)

// score counts the word errors of a transcript, and keeps the words for show to align.
func (t *Tap) score(s *capture.Speech, req request, transcript string) {
	o := &t.recorder.options
	want, got := o.Normalizer.Words(t.reference), o.Normalizer.Words(transcript)
	for _, edit := range wer.Align(want, got) {
		switch edit {
		case wer.Substitution:
			s.Substitutions++
		case wer.Deletion:
			s.Deletions++
		case wer.Insertion:
			s.Insertions++
		}
	}
	s.Edits, s.Words, s.Normalizer = s.Substitutions+s.Deletions+s.Insertions, len(want), o.Normalizer.Name()
	s.Reference, s.Transcript, s.Clip = strings.Join(want, " "), strings.Join(got, " "), clipName(req)
}

func clipName(req request) string {
	open, ok := req.(openRequest)
	if !ok {
		return ""
	}
	prompt, _ := open.Prompt()
	for _, turn := range prompt.Turns {
		for _, part := range turn.Parts {
			if part.Kind == dialect.Audio {
				return strings.Clone(part.Name)
			}
		}
	}
	return ""
}

// dropMaskedWords keeps a credential that was masked in the reply from being stored as words.
func dropMaskedWords(x *capture.Exchange) {
	if x.Speech != nil && x.Masked.Reply {
		x.Speech.Reference, x.Speech.Transcript = "", ""
	}
}
