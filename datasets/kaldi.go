package datasets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/internal/skip"
	"github.com/tokentape/tokentape/internal/store/unpack"
)

// kaldiKind is a data folder of Kaldi, as ESPnet, WeNet and FunASR have it too:
// wav.scp, and if it likes text, segments and utt2lang, all joined by their first word.
var kaldiKind = &kind{
	name:   "kaldi",
	speech: true,
	is:     func(r *row) bool { return r.has(kaldiField) },
	read: func(dec *rowDecoder, r *row, s *Sample) error {
		if err := r.need(kaldiField); err != nil {
			return errors.New("a Kaldi folder has a file called wav.scp; name that or the folder")
		}
		entry := r.get(kaldiField).label()
		switch {
		case strings.HasSuffix(entry, "|"):
			return shellCommand(entry)
		case kaldiArchive.MatchString(entry):
			return &skip.Error{Reason: "audio inside a Kaldi archive", Detail: fmt.Sprintf("%.200q; write it out with wav-copy", entry)}
		case entry == "":
			return skip.For("a recording that wav.scp does not list")
		}
		return dec.readClip(r, value{fromRecipe(r.file, entry)}, s)
	},
}

const kaldiField = "(wav.scp)"

var kaldiArchive = regexp.MustCompile(`\.ark:\d+$`)

func shellCommand(command string) error {
	return &skip.Error{
		Reason: "a shell command in place of audio, which is never run",
		Detail: fmt.Sprintf("%.200q; save its output as a file, and name that", command),
	}
}

// fromRecipe returns a path that a manifest gives, as seen from the manifest. Recipes
// run in a folder some levels above their manifests, and take paths from there.
func fromRecipe(manifest *file, name string) string {
	dir := filepath.Dir(manifest.name)
	if filepath.IsAbs(name) || filepath.Base(name) == name || exists(filepath.Join(dir, name)) || exists(name) {
		return name
	}
	for _, up := range []string{"..", "../..", "../../.."} {
		if above := filepath.Join(up, name); exists(filepath.Join(dir, above)) {
			return above
		}
	}
	return name
}

func isKaldiList(name string) bool { return strings.HasSuffix(name, "wav.scp") }

// kaldiListOf returns the wav.scp of the folder that a file of Kaldi's is in, or "".
func kaldiListOf(path string) string {
	switch list := filepath.Join(filepath.Dir(path), "wav.scp"); filepath.Base(path) {
	case "text", "segments":
		if exists(list) {
			return list
		}
	}
	if isKaldiList(path) {
		return path
	}
	return ""
}

// useKaldi reads the utterances of segments, or without that file those of wav.scp.
func (d *Dataset) useKaldi(list string) error {
	if d.options.PromptField != "" {
		return fmt.Errorf(`%s: Kaldi's transcripts are in the file "text", and there is no field for --prompt-field to name`, list)
	}
	beside := func(name string) string { return strings.TrimSuffix(list, "wav.scp") + name }
	textFile := beside("text")
	if !exists(textFile) && exists(textFile+".txt") {
		textFile += ".txt"
	}
	texts, err1 := readKaldiTable(d.ctx, textFile)
	languages, err2 := readKaldiTable(d.ctx, beside("utt2lang"))
	recordings, err3 := readKaldiTable(d.ctx, list)
	if err := cmp.Or(err1, err2, err3); err != nil {
		return err
	}
	utterances, segmented := localFile(list), exists(beside("segments"))
	if segmented {
		utterances = localFile(beside("segments"))
	}
	read := func(next emit) error {
		return utterances.readText(d.ctx, func(text *unpack.Stream) error {
			return eachLine(utterances, text, func(line string, number int) (bool, error) {
				id, rest := cutID(line)
				fields := map[string]any{"id": id, kaldiField: rest, "text": texts[id], "language": languages[id]}
				if segmented {
					words := strings.Fields(rest)
					if len(words) != 3 && len(words) != 4 { // the fourth is a channel, which is not used
						return false, errors.New("a segment is its name, its recording, and its start and end in seconds")
					}
					fields[kaldiField], fields["start"], fields["end"] = recordings[words[0]], words[1], words[2]
				}
				return next(&row{file: utterances, line: number, value: value{fields}}), nil
			})
		})
	}
	d.rows = rowsFrom(read)

	total, missing := 0, 0
	err := read(func(r *row) bool {
		if _, ok := texts[r.get("id").label()]; !ok {
			missing++
		}
		total++
		return true
	})
	if missing > 0 {
		d.warnings = append(d.warnings, fmt.Sprintf("%s has no line for %d of the %s in %s. Clips without one are sent, but not scored.",
			textFile, missing, english.Plural(total, "clip", ""), utterances.name))
	}
	return err
}

// readKaldiTable maps the first word of each line to the rest. A missing file is empty.
func readKaldiTable(ctx context.Context, path string) (map[string]string, error) {
	f, table := localFile(path), map[string]string{}
	err := f.readText(ctx, func(text *unpack.Stream) error {
		return eachLine(f, text, func(line string, _ int) (bool, error) {
			id, rest := cutID(line)
			if before, ok := table[id]; ok && before != rest {
				return false, fmt.Errorf("%.80q is listed twice; keep one of its lines", id)
			}
			table[id] = rest
			return true, nil
		})
	})
	if errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return table, err
}
