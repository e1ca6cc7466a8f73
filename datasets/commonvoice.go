package datasets

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// commonVoiceKind is a TSV file of Mozilla Common Voice, beside its clips folder.
var commonVoiceKind = &kind{
	name:   "common-voice",
	speech: true,
	is:     func(r *row) bool { return r.has("client_id", "path", "sentence") },
	read: func(dec *rowDecoder, r *row, s *Sample) error {
		if err := r.need("path"); err != nil {
			return err
		}
		name := r.get("path").label()
		if name != "" && name == path.Base(name) {
			name = "clips/" + name
		}
		return dec.readClip(r, value{name}, s)
	},
}

// commonVoiceLists are the files of a release that list clips, in the order in
// which one is taken when no split is asked for.
var commonVoiceLists = []string{"test.tsv", "validated.tsv", "dev.tsv", "train.tsv", "other.tsv", "invalidated.tsv"}

func (f folder) isCommonVoice(dir string) bool {
	has := func(name string) bool { return exists(f.path(path.Join(dir, name))) }
	return has("clips") && slices.ContainsFunc(commonVoiceLists, has)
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
	candidates := slices.DeleteFunc(slices.Clone(lists), func(name string) bool {
		dir := path.Base(path.Dir(name))
		return language != "" && dir != "." && dir != language
	})
	wanted := commonVoiceLists
	if split != "" {
		wanted = []string{strings.Replace(split, "validation", "dev", 1) + ".tsv"}
	}
	if n := len(candidates); n > 0 && path.Dir(candidates[0]) == path.Dir(candidates[n-1]) {
		for _, base := range wanted {
			if name := path.Join(path.Dir(candidates[0]), base); slices.Contains(candidates, name) {
				return []string{name}, nil
			}
		}
	}
	return nil, fmt.Errorf("name a language as the config and a split that choose one of %.400s", strings.Join(lists, ", "))
}
