package hub

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// ResolveFolder is Resolve for a copy of a dataset on disk, whose files are
// paths, with slashes, under dir. Only the Path of each File is of use.
func ResolveFolder(dir string, paths []string, config, split string) (*Split, error) {
	card, err := os.ReadFile(filepath.Join(dir, cardName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	configs, err := parseCard(card)
	if err != nil {
		return nil, err
	}
	// A partial copy tends to lack the README, and keeps a config in a folder.
	if len(configs) == 0 && slices.ContainsFunc(paths, func(p string) bool { return strings.HasPrefix(p, config+"/") }) {
		configs = []cardConfig{{Name: config, Dir: config}}
	}
	return layOut(Repo{}, paths, configs).choose(config, split)
}

// Sibling names a file by its path from the folder of f. It is not ok if the
// path leads out of the repository.
func (f File) Sibling(name string) (sibling File, ok bool) {
	joined := path.Join(path.Dir(f.Path), name)
	return f.repo.File(joined), !path.IsAbs(name) && isLocalPath(joined)
}
