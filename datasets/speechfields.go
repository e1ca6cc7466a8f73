package datasets

import (
	"regexp"
	"slices"
)

// speechFields is how toolkits and corpora spell the fields of a row of speech.
// Of each list, the first that holds something is used.
var speechFields = struct {
	// audio names a clip, and file names one only if it ends like a clip.
	audio, file          []string
	id, transcript       []string
	start, end, duration []string // each may end in one of timeUnits
	language             []string
}{
	audio: []string{"audio", "audio_filepath", "audio_path", "audio_file", "audio_filename", "wav", "wav_path", "wav_file", "wav_filename", "wav_filepath"},
	file:  []string{"path", "file", "file_name", "file_path", "source", "clip", "recording"},
	id:    []string{"id", "audio_id", "key", "utt_id", "utterance_id", "utt", "segment_id"},
	transcript: []string{
		"transcription", "transcript", "text", "sentence", "normalized_text", "raw_text", "raw_transcription",
		"normalized_transcription", "text_normalized", "txt", "wrd", "words", "reference", "ground_truth",
	},
	start:    []string{"offset", "start", "start_time", "begin", "begin_time", "start_timestamp", "start_seg", "segment_start"},
	end:      []string{"end", "end_time", "stop", "stop_time", "end_timestamp", "end_seg", "segment_end"},
	duration: []string{"duration", "dur"},
	language: []string{"language", "lang", "locale", "source_lang", "language_code", "lang_code", "lang_id"},
}

// A field with one of these words in its name looks as if it matters.
var (
	boundWord      = wordIn("offset|onset|start|begin|end|stop|timestamps?|segments|wav_opts")
	transcriptWord = wordIn("transcript[a-z]*|text|txt|sentences?|words|wrd|reference|ref|truth|caption|label|target|answer|normali[sz]ed")
	lengthWord     = wordIn("length|len|frames|num_samples|n_samples")
	languageWord   = wordIn("language|lang|locale")
)

func wordIn(words string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)(^|[^a-z])(` + words + `)([^a-z]|$)`)
}

// aboutAnother matches a field that only describes another, such as sentence_id.
var aboutAnother = regexp.MustCompile(`(?i)(sentence|text)_(id|domain|len|length)$|_format$|^(num|n)_`)

var camelHump = regexp.MustCompile(`([a-z])([A-Z])`)

// speechRow finds the fields of a row of speech, and remembers which were used.
type speechRow struct {
	// objects are the row, and the objects in it that also describe its clip.
	objects []value
	used    []string
}

// find returns the first of the fields that holds something, and the object that has it.
func (r *speechRow) find(names ...string) (in value, name string) {
	for _, name := range names {
		for _, object := range r.objects {
			if !object.get(name).isEmpty() {
				return object, name
			}
		}
	}
	return value{}, ""
}

// noteUnusedSpeech warns of the fields of a first row that look as if they matter.
// Their names are as the row has them.
func (d *Dataset) noteUnusedSpeech(r *speechRow) {
	for _, object := range r.objects {
		note := func(word *regexp.Regexp, remedy string) {
			d.noteUnused(&row{value: object}, func(field string) bool {
				name := camelHump.ReplaceAllString(field, "${1}_$2")
				isUsed := slices.ContainsFunc(r.used, func(used string) bool { return sameName(used, field) })
				isLanguage := word != languageWord && languageWord.MatchString(name) // such as target_lang
				return !isUsed && !isLanguage && word.MatchString(name) && !aboutAnother.MatchString(name)
			}, remedy)
		}
		note(boundWord, `A part of a longer recording is chosen by "start" and "end", in seconds.`)
		note(transcriptWord, "To score against another transcript, name its field with --prompt-field.")
		note(languageWord, `A language is sent if "language" gives its code, such as "fr".`)
	}
}
