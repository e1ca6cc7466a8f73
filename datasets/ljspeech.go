package datasets

import (
	"bytes"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/tokentape/tokentape/internal/store/unpack"
)

// ljSpeechKind is a list with bars and no header or quoting, as LJSpeech has it
// ("id|text|normalised text", beside a wavs folder), and as recipes for speech
// synthesis do ("path|text", "path|speaker|text"). The last text is the transcript.
var ljSpeechKind = &kind{
	name:   "ljspeech",
	speech: true,
	is:     func(r *row) bool { return r.has(ljSpeechField) },
	read:   clipIn(ljSpeechField),
}

const ljSpeechField = "(wavs)"

// isLJSpeech reports whether a file's first lines begin with a clip and a bar.
func isLJSpeech(f *file, head []byte) bool {
	tried := 0
	for line := range bytes.Lines(bytes.TrimSpace(head)) {
		id, _, found := strings.Cut(string(line), "|")
		// A table of another kind may have a bar in its text.
		if tried++; !found || tried > maxTitleLines || strings.ContainsAny(id, ",;\t\"{") {
			break
		}
		if id = strings.TrimSpace(id); audioName.MatchString(id) || ljSpeechClip(f, id) != "" {
			// Below a first line that names no clip, that line may be a header.
			return tried == 1 || !audioName.MatchString(id)
		}
	}
	return false
}

// ljSpeechClip returns the path of the clip with an id, or "" if there is none.
func ljSpeechClip(list *file, id string) string {
	for _, dir := range []string{"wavs", "wav", "."} {
		for _, extension := range []string{".wav", "", ".flac", ".mp3"} {
			name := filepath.Join(dir, id+extension)
			if audioName.MatchString(name) && exists(filepath.Join(filepath.Dir(list.name), name)) {
				return name
			}
		}
	}
	return ""
}

func readLJSpeech(f *file, text *unpack.Stream, next emit) error {
	return eachLine(f, text, func(line string, number int) (bool, error) {
		columns := strings.Split(strings.TrimRight(line, "| \t"), "|")
		id := strings.TrimSpace(columns[0])
		name := ljSpeechClip(f, id)
		if name == "" {
			name = fromRecipe(f, id)
		}
		fields := map[string]any{ljSpeechField: name}
		switch last := len(columns) - 1; {
		case last == 2 && isSpeaker(columns[2], columns[1]): // Tacotron's "path|text|0"
			fields["text"] = columns[1]
		case last == 6 && strings.Trim(columns[6], "0123456789 ") == "": // MeloTTS's, with phones and tones after the text
			fields["text"], fields["language"] = columns[3], columns[2]
		case last > 0:
			fields["text"], fields["original"] = columns[last], columns[1]
		}
		return next(&row{file: f, line: number, value: value{fields}}), nil
	})
}

// speakerName matches a name such as "p225" or "speaker_1".
var speakerName = regexp.MustCompile(`^\s*[A-Za-z_-]+\d+\s*$`)

// isSpeaker reports whether a column is a speaker's number or name, and the other one is not.
func isSpeaker(column, other string) bool {
	const digits = "0123456789 "
	if speakerName.MatchString(column) && strings.Contains(strings.TrimSpace(other), " ") {
		return true
	}
	return strings.Trim(column, digits) == "" && strings.Trim(other, digits) != ""
}
