package load

import (
	"cmp"
	"encoding/json"

	"github.com/tokentape/tokentape/internal/api/audio"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// LanguageFields returns the field that names the language of a transcription, if
// one is known: chosen as it is, or else the clip's own.
func (p Prompt) LanguageFields(b dialect.Backend, chosen string) []dialect.Field {
	if b != dialect.AudioBackend || p.Audio == nil {
		return nil
	}
	language := cmp.Or(chosen, audio.LanguageCode(p.Audio.Language))
	if language == "" {
		return nil
	}
	value, _ := json.Marshal(language) // a string always encodes
	return []dialect.Field{{Name: "language", Value: value}}
}
