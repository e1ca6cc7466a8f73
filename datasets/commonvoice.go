package datasets

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
)

// commonVoiceKind is a TSV file of Mozilla Common Voice, beside its clips folder.
var commonVoiceKind = &kind{
	name:   "common-voice",
	speech: true,
	is:     func(r *row) bool { return r.has("client_id", "path", "sentence") },
	read: func(p *pass, r *row, s *Sample) error {
		if err := r.need("path"); err != nil {
			return err
		}
		name := r.get("path").label()
		if name != "" && name == path.Base(name) {
			name = "clips/" + name
		}
		return p.readClip(r, value{name}, s)
	},
}

// commonVoiceLists are the files of a release that list clips, in the order in
// which one is taken when no split is asked for.
var commonVoiceLists = []string{"test.tsv", "validated.tsv", "dev.tsv", "train.tsv", "other.tsv", "invalidated.tsv"}

func (f folder) isCommonVoice(dir string) bool {
	exists := func(name string) bool {
		_, err := os.Stat(f.path(path.Join(dir, name)))
		return err == nil
	}
	return exists("clips") && slices.ContainsFunc(commonVoiceLists, exists)
}

// commonVoiceList returns the one list for a language and a split, or none if
// the folder is not Common Voice's.
func (f folder) commonVoiceList(language, split string) ([]string, error) {
	lists := f.matching(func(name string) bool {
		return slices.Contains(commonVoiceLists, path.Base(name)) && f.isCommonVoice(path.Dir(name))
	})
	if len(lists) == 0 {
		return nil, nil
	}
	wanted := commonVoiceLists
	if split != "" {
		wanted = []string{strings.Replace(split, "validation", "dev", 1) + ".tsv"}
	}
	for _, base := range wanted {
		found := slices.DeleteFunc(slices.Clone(lists), func(name string) bool {
			dir := path.Base(path.Dir(name))
			return path.Base(name) != base || language != "" && dir != "." && dir != language
		})
		if len(found) == 1 {
			return found, nil
		}
		if len(found) > 1 {
			break
		}
	}
	return nil, fmt.Errorf("name a language as the config and a split that choose one of %.400s", strings.Join(lists, ", "))
}
