package measure

import (
	"cmp"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/audio"
)

// MixedNormalizers is the Normalizer of clips that were not all scored by one.
const MixedNormalizers = "mixed"

// SpeechOf is the Speech of one exchange.
func SpeechOf(x *capture.Exchange) (s Speech) {
	if x.Speech != nil {
		s.add(x)
	}
	return s
}

// KindsKnown reports whether every edit is known as a substitution, a deletion or
// an insertion. Older captures have only their sum.
func (s Speech) KindsKnown() bool { return s.Substitutions+s.Deletions+s.Insertions == s.Edits }

func (s *Speech) addScoring(clip *capture.Speech) {
	s.Substitutions += int64(clip.Substitutions)
	s.Deletions += int64(clip.Deletions)
	s.Insertions += int64(clip.Insertions)
	name := cmp.Or(clip.Normalizer, audio.Basic)
	if s.Normalizer = cmp.Or(s.Normalizer, name); s.Normalizer != name {
		s.Normalizer = MixedNormalizers
	}
}
