package hub

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

const convertedRevision = "refs/convert/parquet"

// A Split is the files that hold one split of one config of a dataset.
type Split struct {
	// Config and Name are empty if the user named a file.
	Config, Name string
	// Files are in the order of their rows.
	Files []File
	// Folder says that Files are clips or images, with any metadata file first,
	// and not tables of rows.
	Folder bool
}

// Resolve finds the files of a dataset, which is named "owner/name", optionally
// followed by "@revision" and by "/path/of/a/file". An empty config or split is
// the default one. No data is downloaded.
func (c *Client) Resolve(ctx context.Context, dataset, config, split string) (*Split, error) {
	repo, file, err := parseDataset(dataset)
	if err != nil {
		return nil, err
	}
	if file != "" {
		return &Split{Files: []File{repo.File(file)}}, nil
	}
	found, err := c.resolve(ctx, repo, config, split)
	if err != nil {
		return nil, fmt.Errorf("dataset %s: %w", repo, err)
	}
	return found, nil
}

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

func parseDataset(name string) (repo Repo, file string, err error) {
	parts := strings.SplitN(name, "/", 3)
	if len(parts) == 3 {
		name, file = parts[0]+"/"+parts[1], parts[2]
	}
	repo, err = parseRepo(name, true)
	return repo, file, err
}

// IsDataset says that name has the form that Resolve takes, and is not more
// likely a mistyped local file.
func IsDataset(name string) bool {
	repo, _, err := parseDataset(name)
	return err == nil && !isData(repo.id)
}

// resolve prefers the dataset's own files if the cache holds the first of them, then
// the Hub's Parquet copy, then the own files on the Hub. A copy that the Hub cut short
// comes last.
func (c *Client) resolve(ctx context.Context, r Repo, config, split string) (*Split, error) {
	// Python's libraries cache a repository's own files, not the Parquet copy.
	if s := c.repoCache(r); slices.ContainsFunc(s.list(r.revision), isData) {
		if own, err := c.resolveOwn(ctx, r, config, split, true); err == nil && s.held(r.revision, own.Files[0].Path) != "" {
			return own, nil
		}
	}
	if r.revision != "main" {
		return c.resolveOwn(ctx, r, config, split, false)
	}

	cat, err := c.converted(ctx, r)
	if errors.Is(err, errGated) || errors.Is(err, errBadToken) || errors.Is(err, errRateLimited) || ctx.Err() != nil {
		return nil, err
	}
	copied, copyErr := cat.choose(config, split)
	if copyErr == nil && !c.isPartial(ctx, copied) {
		return copied, nil
	}
	own, ownErr := c.resolveOwn(ctx, r, config, split, false)
	switch {
	case ownErr == nil:
		return own, nil
	case copyErr == nil:
		c.notef("the Hub's Parquet copy of %s holds only the first rows of the split %q", r, copied.Name)
		return copied, nil
	case len(cat.configs) > 0:
		return nil, copyErr
	}
	return nil, ownErr
}

// isPartial says that the Hub stopped converting the split before its end.
func (c *Client) isPartial(ctx context.Context, s *Split) bool {
	first := s.Files[0]
	v, err := withCacheFallback(c.repoCache(first.repo), first.link, func(once bool) (fileInfo, error) { return c.stat(ctx, first, once) })
	return err == nil && strings.HasPrefix(path.Base(path.Dir(v.Path)), "partial-")
}

// resolveOwn looks among the files that the dataset's authors uploaded.
func (c *Client) resolveOwn(ctx context.Context, r Repo, config, split string, once bool) (*Split, error) {
	paths, err := c.list(ctx, r, once)
	if err != nil {
		return nil, err
	}
	var configs []cardConfig
	if slices.Contains(paths, cardName) {
		if configs, err = c.readCard(ctx, r); err != nil {
			return nil, err
		}
	}
	return layOut(r, paths, configs).choose(config, split)
}

// A catalogue is a dataset's files by config and split.
type catalogue struct {
	configs   map[string]map[string][]File
	preferred string
}

func (c *catalogue) add(config, split string, f File) {
	if c.configs == nil {
		c.configs = map[string]map[string][]File{}
	}
	if c.configs[config] == nil {
		c.configs[config] = map[string][]File{}
	}
	c.configs[config][split] = append(c.configs[config][split], f)
}

func (c catalogue) choose(config, split string) (*Split, error) {
	if len(c.configs) == 0 {
		return nil, errors.New("it holds no Parquet, JSON, CSV, audio or image files")
	}
	if config == "" {
		config = c.defaultConfig(split)
	}
	splits := c.configs[config]
	switch {
	case config == "":
		return nil, fmt.Errorf("it has several configs (subsets); name one of %s", names(c.configs))
	case splits == nil:
		return nil, fmt.Errorf("no config (subset) %q; it has %s", config, names(c.configs))
	}
	if split == "" {
		split = defaultSplit(splits)
	}
	files := splits[split]
	switch {
	case split == "":
		return nil, fmt.Errorf("the config %q has several splits; name one of %s", config, names(splits))
	case files == nil:
		return nil, fmt.Errorf("the config %q has no split %q; it has %s", config, split, names(splits))
	}
	folder := slices.ContainsFunc(files, func(f File) bool { return isMedia(f.Path) })
	return &Split{Config: config, Name: split, Files: files, Folder: folder}, nil
}

// defaultConfig is the config that is marked or named as the default, else the only
// one, else the only one that has the split. It is "" if that leaves a choice.
func (c catalogue) defaultConfig(split string) string {
	for _, name := range []string{c.preferred, "default"} {
		if c.configs[name] != nil {
			return name
		}
	}
	var fitting []string
	for name, splits := range c.configs {
		if len(c.configs) == 1 || splits[split] != nil {
			fitting = append(fitting, name)
		}
	}
	if len(fitting) != 1 {
		return ""
	}
	return fitting[0]
}

func defaultSplit(splits map[string][]File) string {
	for name := range splits {
		if len(splits) == 1 {
			return name
		}
	}
	for _, name := range []string{"train", "test"} {
		if splits[name] != nil {
			return name
		}
	}
	return ""
}

func names[T any](set map[string]T) string {
	const most = 30
	all := slices.Sorted(maps.Keys(set))
	if len(all) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(all[:most], ", "), len(all)-most)
	}
	return strings.Join(all, ", ")
}
