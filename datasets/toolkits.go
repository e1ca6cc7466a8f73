package datasets

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/store/unpack"
)

// neverAList matches the files that need not be opened twice to tell what they are.
var neverAList = regexp.MustCompile(`(?i)\.(parquet|jsonl?|ndjson|har|tsv)(\.gz|\.zst)?$`)

// readSpeechList reads a file if it is one of the speech toolkits' own containers,
// and reports whether it was.
func (f *file) readSpeechList(ctx context.Context, next emit) (was bool, err error) {
	if neverAList.MatchString(f.name) {
		return false, nil
	}
	err = f.readText(ctx, func(text *unpack.Stream) error {
		switch was = true; {
		case isTar(text.Head):
			return readWebDataset(ctx, f, next)
		case text.IsBinary():
		case isShardList(text.Head):
			return readShardList(ctx, f, text, next)
		case isLJSpeech(f, text.Head):
			return readLJSpeech(f, text, next)
		}
		was = false
		return nil
	})
	return was, err
}

// toolkitLists are the files that make a folder a toolkit's, most wanted first.
var toolkitLists = []struct {
	kind *kind
	is   func(name string) bool
}{
	{kaldiKind, isKaldiList},
	{lhotseKind, lhotseCuts.MatchString},
	{lhotseKind, lhotseSupervisions.MatchString},
	{nil, func(name string) bool { return path.Base(name) == "data.list" }}, // of clips or of archives
}

// beginsWith reports whether a file has a first row for which is holds.
func (d *Dataset) beginsWith(path string, is func(*row) bool) bool {
	for r, err := range localFile(path).rows(d.ctx, is) {
		return err == nil && is(r)
	}
	return false
}

// isManifest reports whether a row names its clip as only a manifest would.
func isManifest(r *row) bool {
	return r.has("audio_filepath") || r.has("audio") || speechBrainKind.is(r)
}

// shardNumber is how Lhotse numbers the parts of one manifest.
var shardNumber = regexp.MustCompile(`\.\d+\.`)

// toolkitList returns the one list of a toolkit's folder, in all its parts, or none if
// the folder is no toolkit's.
func (d *Dataset) toolkitList(f folder, config, split string) ([]string, error) {
	for _, list := range toolkitLists {
		all := f.matching(list.is)
		overruled := d.kind != nil && list.kind != nil && d.kind != list.kind
		if len(all) == 0 || overruled || list.kind == lhotseKind && !d.beginsWith(f.path(all[0]), lhotseKind.is) {
			continue
		}
		lists := f.namedFor(all, config, split)
		// Kaldi keeps the shares of parallel jobs below a folder's own list.
		if top := (folder{names: lists}).matching(func(name string) bool { return path.Dir(name) == "." }); len(top) > 0 {
			lists = top
		}
		whole := func(name string) string { return shardNumber.ReplaceAllString(name, ".") }
		if len(lists) == 0 || slices.ContainsFunc(lists, func(name string) bool { return whole(name) != whole(lists[0]) }) {
			return nil, fmt.Errorf("name one of these files, or a split that chooses one: %.400s", strings.Join(all, ", "))
		}
		return lists, nil
	}
	return nil, nil
}

// namedFor returns the files whose paths hold every word of a config and a split.
func (f folder) namedFor(names []string, config, split string) []string {
	words := func(s string) []string {
		return strings.FieldsFunc(strings.ReplaceAll(s, "validation", "dev"), func(r rune) bool { return strings.ContainsRune("/._-", r) })
	}
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		found := words(filepath.Base(f.dir) + "/" + name)
		return slices.ContainsFunc(words(config+"/"+split), func(word string) bool { return !slices.Contains(found, word) })
	})
}
