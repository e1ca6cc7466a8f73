package datasets

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/internal/store/hub"
)

var (
	audioName    = hub.AudioName
	imageName    = hub.ImageName
	tableName    = regexp.MustCompile(`(?i)\.(parquet|jsonl?|ndjson|csv|tsv)(\.gz|\.zst)?$`)
	harName      = regexp.MustCompile(`(?i)\.har(\.gz|\.zst)?$`)
	metadataName = hub.MetadataName
)

// folder is a local folder and the paths of its files, with slashes, in order.
type folder struct {
	dir   string
	names []string
}

func listFolder(dir string) (folder, error) {
	f := folder{dir: dir}
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("listing %s: %w", dir, err)
		}
		hidden := name != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "__MACOSX")
		switch {
		case !entry.IsDir() && !hidden:
			f.names = append(f.names, name)
		case entry.IsDir() && hidden:
			return fs.SkipDir
		case entry.Name() == "clips" && f.isCommonVoice(path.Dir(name)):
			return fs.SkipDir // up to millions of files, which its lists name
		}
		return nil
	})
	return f, err
}

func (f folder) path(name string) string { return filepath.Join(f.dir, filepath.FromSlash(name)) }

func (f folder) matching(is func(name string) bool) []string {
	return slices.DeleteFunc(slices.Clone(f.names), func(name string) bool { return !is(name) })
}

func (f folder) files(names []string) []*file {
	files := make([]*file, len(names))
	for i, name := range names {
		files[i] = localFile(f.path(name))
	}
	return files
}

// useFolder reads a folder by its layout: a corpus's own, or else that of a
// dataset on the Hub.
func (d *Dataset) useFolder(dir string) error {
	f, err := listFolder(dir)
	if err != nil {
		return err
	}
	config, split := d.options.Config, d.options.Split
	whole := config == "" && split == ""
	clips, tables := f.matching(audioName.MatchString), f.matching(tableName.MatchString)
	if len(tables) > 0 && len(f.withoutSidecars(tableName.MatchString)) == 0 && !d.beginsWith(f.path(tables[0]), isManifest) {
		tables = nil // each describes the clip of its name
	}
	atTop := f.matching(func(name string) bool { return path.Dir(name) == "." && metadataName.MatchString(name) })

	if d.kind == clipsKind && whole {
		d.useFolderOfClips(f, clips)
		return nil
	}
	toolkitList := func(config, split string) ([]string, error) {
		if len(atTop) > 0 {
			return nil, nil
		}
		return d.toolkitList(f, config, split)
	}
	for _, layout := range []func(config, split string) ([]string, error){f.commonVoiceList, f.libriSpeechLists, toolkitList} {
		lists, err := layout(config, split)
		if err != nil {
			return fmt.Errorf("%s: %w", dir, err)
		}
		if len(lists) == 1 && !isLibriSpeechList(lists[0]) {
			d.notef("reading %s", f.path(lists[0]))
		}
		if len(lists) == 1 && isKaldiList(lists[0]) {
			return d.useKaldi(f.path(lists[0]))
		}
		if len(lists) > 0 {
			d.useFiles(f.files(lists))
			return nil
		}
	}
	archives := f.namedFor(f.matching(tarName.MatchString), config, split)
	switch {
	case len(archives) > 0 && len(clips) == 0 && (len(tables) == 0 || d.kind == webDatasetKind):
		d.useFiles(f.files(archives))
	case len(clips)+len(tables) == 0 && len(f.matching(harName.MatchString)) > 0:
		d.useFiles(f.files(f.matching(harName.MatchString)))
	case len(clips)+len(tables) == 0:
		return fmt.Errorf("%s: %w: it holds no Parquet, JSON, CSV or audio files, and captures that lie deep in it need --format capture", dir, errUnknownKind)
	// In these two, a clip called test.wav must not be taken for a split.
	case whole && len(atTop) > 0 && (len(clips) > 0 || len(atTop) == len(tables)):
		d.useFiles(f.files(atTop[:1]))
	case whole && len(tables) == 0 && slices.Contains(f.names, "metadata.txt"):
		d.useFiles(f.files([]string{"metadata.txt"}))
	case whole && len(tables) == 0:
		d.useFolderOfClips(f, clips)
	case len(tables) == 0 && len(f.namedFor(clips, config, split)) > 0 && len(f.matching(sidecarName.MatchString)) > 0:
		d.useFolderOfClips(f, f.namedFor(clips, config, split))
	default:
		found, err := hub.ResolveFolder(dir, f.names, config, split)
		if err != nil {
			return fmt.Errorf("%s: %w", dir, err)
		}
		return d.useSplit(dir, found, func(member hub.File) *file { return localFile(f.path(member.Path)) })
	}
	return nil
}

// useSplit reads the tables of a split, or if it has none its clips.
func (d *Dataset) useSplit(source string, split *hub.Split, open func(hub.File) *file) error {
	var tables, clips []*file
	for _, f := range split.Files {
		switch {
		case !split.Folder || metadataName.MatchString(f.Path) && d.kind != clipsKind:
			tables = append(tables, open(f))
		case audioName.MatchString(f.Path):
			clips = append(clips, open(f))
		}
	}
	if a, b := versions(split.Files); a != "" {
		return fmt.Errorf("%s holds both %s and %s, which look like two versions of the same rows; name the file to read, as in %s/%s",
			source, a, b, strings.TrimSuffix(source, "/"), a)
	}
	switch {
	case len(tables) > 0:
		d.useFiles(tables)
	case len(clips) > 0:
		d.useClips(clips, nil)
	default:
		return fmt.Errorf("%s: %w: it holds images but no prompts", source, errUnknownKind)
	}
	if split.Name != "" {
		d.notef("reading %s: config %q, split %q, %s", source, split.Config, split.Name, fileCount(split.Files))
	}
	return nil
}

func fileCount(files []hub.File) string {
	if len(files) == 1 {
		return files[0].Path
	}
	return english.Plural(len(files), "file", "")
}

// versions returns two tables of which one is named like the other with words
// added, as chats.json and chats_filtered.json are. A number would mark a shard.
func versions(files []hub.File) (plain, other string) {
	stems := map[string]string{}
	for _, f := range files {
		if tableName.MatchString(f.Path) {
			stems[tableName.ReplaceAllString(f.Path, "")] = f.Path
		}
	}
	for _, stem := range slices.Sorted(maps.Keys(stems)) {
		for i, c := range stem {
			if shorter, ok := stems[stem[:i]]; ok && strings.ContainsRune("_-. ", c) && !strings.ContainsAny(stem[i:], "/0123456789") {
				return shorter, stems[stem]
			}
		}
	}
	return "", ""
}

// notef reports a default that was chosen, such as the split, to Options.Progress.
func (d *Dataset) notef(format string, args ...any) {
	if d.options.Progress != nil {
		fmt.Fprintf(d.options.Progress, format+"\n", args...)
	}
}
