package datasets

import (
	"strings"

	"github.com/tokentape/tokentape/internal/skip"
)

// speechKind is a table with a column of audio, such as AMI or LibriSpeech on the Hub.
var speechKind = &kind{
	name:   "speech",
	speech: true,
	is: func(r *row) bool {
		if r.has("prompt") {
			return !r.get("audio").isEmpty()
		}
		return r.has("audio") || len(columnsOf(audioMedium, r)) > 0
	},
	read: func(dec *rowDecoder, r *row, s *Sample) error {
		clip, named := r.field("audio")
		if !named {
			clips := columnsOf(audioMedium, r)
			if len(clips) == 0 {
				return skip.For("no audio")
			}
			clip = clips[0]
		}
		return dec.readClip(r, clip, s)
	},
}

var transcriptFields = []string{
	"transcription", "transcript", "text", "sentence", "normalized_text", "raw_text", "raw_transcription",
}

// readClip fills s from a row's audio and its transcript.
func (dec *rowDecoder) readClip(r *row, clip value, s *Sample) error {
	fields := transcriptFields
	if field := dec.options.PromptField; field != "" {
		if err := r.need(field); err != nil {
			return err
		}
		fields = []string{field}
	}
	transcript, err := r.textOf(fields...)
	if err != nil {
		return err
	}
	a, err := dec.asset(audioMedium, r, clip)
	if err != nil {
		return err
	}
	s.Audio = &Audio{Media: a.Media, Duration: a.duration, Transcript: strings.TrimSpace(transcript)}
	if s.ID = r.get("id", "audio_id").label(); s.ID == "" {
		s.ID = a.Name[:strings.LastIndexByte(a.Name, '.')]
	}
	return nil
}

// clipIn returns the reader of a kind that names its clip in one field.
func clipIn(field string) func(*rowDecoder, *row, *Sample) error {
	return func(dec *rowDecoder, r *row, s *Sample) error {
		if err := r.need(field); err != nil {
			return err
		}
		return dec.readClip(r, r.get(field), s)
	}
}
