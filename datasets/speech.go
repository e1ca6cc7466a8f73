package datasets

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/tokentape/tokentape/internal/skip"
)

// speechKind is a table with a column of audio, such as AMI or LibriSpeech on the
// Hub, or a manifest that names clips, such as WeNet's data.list.
var speechKind = &kind{
	name:   "speech",
	speech: true,
	is: func(r *row) bool {
		switch {
		case r.has("prompt"):
			return !r.get("audio").isEmpty()
		case r.has("audio") || len(columnsOf(audioMedium, r)) > 0:
			return true
		case commonVoiceKind.is(r) || audioFolderKind.is(r):
			return false
		}
		transcribed := slices.ContainsFunc(speechFields.transcript, func(name string) bool { return r.has(name) })
		if line, ok := r.v.(*cells); ok && line.fields == nil { // a header
			has := func(name string) bool { return r.has(name) }
			return slices.ContainsFunc(speechFields.audio, has) || transcribed && slices.ContainsFunc(speechFields.file, has)
		}
		return !namedClip(r.value).isNull() && (transcribed || !r.has("instruction"))
	},
	read: func(dec *rowDecoder, r *row, s *Sample) error {
		clip := r.get("audio")
		if clip.isNull() {
			// Beside embedded audio, a path tells only where its author kept it.
			clips := append(columnsOf(audioMedium, r), namedClip(r.value))
			if clip = clips[0]; clip.isNull() {
				return skip.For("no audio")
			}
		}
		return dec.readClip(r, clip, s)
	},
}

// namedClip returns the field of a row that names a clip, or null.
func namedClip(v value) value {
	if clip := v.get(speechFields.audio...); !clip.isEmpty() {
		return clip
	}
	for _, name := range speechFields.file {
		if clip := v.get(name); audioName.MatchString(clip.label()) {
			return clip
		}
	}
	return value{}
}

// readClip fills s from a row's audio, and from what the row says of it.
func (dec *rowDecoder) readClip(r *row, clip value, s *Sample) error {
	// WebDataset keeps a clip's fields under "json", also in the Hub's Parquet copy.
	fields := &speechRow{objects: []value{r.value, clip, r.get("json")}}
	transcript, err := fields.transcript(dec.options.PromptField)
	if err != nil {
		return err
	}
	a, err := dec.asset(audioMedium, r, clip)
	if err != nil {
		return err
	}
	s.Audio = &Audio{Media: a.Media, Duration: a.duration, Transcript: strings.TrimSpace(transcript), Language: fields.language()}
	if s.ID = r.get(speechFields.id...).label(); s.ID == "" {
		s.ID = a.Name[:strings.LastIndexByte(a.Name, '.')]
	}
	if err := dec.cutToBounds(fields, s.Audio); err != nil {
		return err
	}
	if dec.opening {
		dec.noteUnusedSpeech(fields)
	}
	return nil
}

// transcript returns the text in the chosen field, or else in one of the usual ones.
func (r *speechRow) transcript(chosen string) (string, error) {
	names := speechFields.transcript
	switch own := r.objects[0]; {
	case chosen != "":
		if !slices.ContainsFunc(r.objects, func(v value) bool { return v.has(chosen) }) {
			return "", own.lacks(chosen)
		}
		// The others were passed over on purpose.
		r.used = append(r.used, names...)
		names = []string{chosen}
	case own.has("source", "target"): // FunASR. Elsewhere "target" is a class or a translation.
		names = append(slices.Clip(names), "target")
	}
	for _, name := range names {
		in, found := r.find(name)
		switch text, isText := in.get(name).text(); {
		case found == "", !isText && chosen == "" && name == "words": // a list of timed words
		case !isText:
			return "", fmt.Errorf("%q is not text", name)
		default:
			r.used = append(r.used, name)
			return text, nil
		}
	}
	return "", nil
}

// language returns the row's language, unless it gives only the number of a class.
func (r *speechRow) language() string {
	for _, name := range speechFields.language {
		in, _ := r.find(name)
		if language := in.get(name).label(); strings.ContainsFunc(language, unicode.IsLetter) {
			r.used = append(r.used, speechFields.language...) // the others say the same
			return language
		}
	}
	return ""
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
