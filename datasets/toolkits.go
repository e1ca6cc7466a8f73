package datasets

import (
	"context"
	"fmt"
	"iter"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/store/unpack"
)

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func rowsFrom(read func(next emit) error) iter.Seq2[*row, error] {
	return func(yield func(*row, error) bool) {
		if err := read(func(r *row) bool { return yield(r, nil) }); err != nil {
			yield(nil, err)
		}
	}
}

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

// toolkitLists recognise the files that make a folder a toolkit's, most wanted first.
var toolkitLists = []func(name string) bool{
	isKaldiList,
	lhotseCuts.MatchString,
	lhotseSupervisions.MatchString,
	func(name string) bool { return path.Base(name) == "data.list" },
}

// shardNumber is how Lhotse numbers the parts of one manifest.
var shardNumber = regexp.MustCompile(`\.\d+\.`)

// toolkitList returns the one list of a toolkit's folder, in all its parts, or none if
// the folder is no toolkit's.
func (f folder) toolkitList(config, split string) ([]string, error) {
	for _, is := range toolkitLists {
		all := f.matching(is)
		if len(all) == 0 {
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
