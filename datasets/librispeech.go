package datasets

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/store/unpack"
)

// libriSpeechKind is LibriSpeech as it is published: for each chapter its FLAC
// files and a list with a line of id and transcript for each.
var libriSpeechKind = &kind{
	name:   "librispeech",
	speech: true,
	is:     func(r *row) bool { return r.has(clipField) && r.line > 0 },
	read:   clipIn(clipField),
}

func isLibriSpeechList(name string) bool {
	return strings.HasSuffix(strings.ToLower(name), ".trans.txt")
}

// libriSpeechLists returns the lists of a subset such as test-clean, or none if
// the folder is not LibriSpeech's. The Hub's names for it, "test.clean" and
// the config "clean" with the split "test", find it too.
func (f folder) libriSpeechLists(config, split string) ([]string, error) {
	lists := f.matching(isLibriSpeechList)
	if len(lists) == 0 {
		return nil, nil
	}
	separates := func(r rune) bool { return strings.ContainsRune("/.-", r) }
	wanted := strings.FieldsFunc(strings.NewReplacer("validation", "dev", "all", "").Replace(config+"."+split), separates)
	lists = slices.DeleteFunc(lists, func(name string) bool {
		found := strings.FieldsFunc(filepath.Base(f.dir)+"/"+path.Dir(name), separates)
		return slices.ContainsFunc(wanted, func(word string) bool { return !slices.Contains(found, word) })
	})
	if len(lists) == 0 {
		return nil, fmt.Errorf("no folder of it is named for %q", strings.Join(wanted, "-"))
	}
	return lists, nil
}

func readLibriSpeechList(f *file, text *unpack.Stream, next emit) error {
	return eachLine(f, text, func(line string, number int) (bool, error) {
		id, transcript := cutID(line)
		r := clipRow(f, id+".flac", transcript)
		r.line = number
		return next(r), nil
	})
}
