package datasets

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"

	"github.com/tokentape/tokentape/internal/store/unpack"
)

// webDatasetKind is a tar archive of clips, each with a .txt or .json of the same name.
// WeNet's shards are such archives.
var webDatasetKind = &kind{
	name:   "webdataset",
	speech: true,
	is:     func(r *row) bool { return r.has(webDatasetField) },
	read: func(dec *rowDecoder, r *row, s *Sample) error {
		err := clipIn(webDatasetField)(dec, r, s)
		if err == nil && dec.opening && s.Audio.Transcript == "" {
			dec.warnings = append(dec.warnings, "The archive's first clip has no transcript in a .txt or .json of its name. If a list holds the transcripts, unpack the archive and name the list.")
		}
		return err
	},
}

const webDatasetField = "(member)"

var tarName = regexp.MustCompile(`(?i)\.(tar(\.gz|\.zst)?|tgz)$`)

func isTar(head []byte) bool { return len(head) > 262 && string(head[257:262]) == "ustar" }

// readWebDataset reads an archive twice, first for its texts. WebDataset writes the
// files of a sample side by side, but tar itself writes them in any order.
func readWebDataset(ctx context.Context, f *file, next emit) error {
	texts := map[string][]byte{}
	err := eachMember(ctx, f, sidecarName, maxListLine, func(name string, data []byte) (bool, error) {
		texts[name] = data
		return true, nil
	})
	if err != nil {
		return err
	}
	number := 0
	err = eachMember(ctx, f, audioName, maxMediaBytes, func(name string, data []byte) (bool, error) {
		number++
		fields := map[string]any{webDatasetField: map[string]any{"path": name, "bytes": data}}
		// WebDataset ends a sample's name at its first dot, and WeNet at its last.
		err := readSidecars(ctx, append(sidecarStems(name), beforeDots(name)), fields, func(name string) ([]byte, error) { return texts[name], nil })
		return err == nil && next(&row{file: f, number: number, value: value{fields}}), err
	})
	if err == nil && number == 0 {
		return fmt.Errorf("%s: %w: it is a tar archive with no clips in it; unpack it first", f.name, errUnknownKind)
	}
	return err
}

// eachMember calls use with the files of an archive whose names match.
func eachMember(ctx context.Context, f *file, names *regexp.Regexp, limit int64, use func(name string, data []byte) (more bool, err error)) error {
	return f.readText(ctx, func(content *unpack.Stream) error {
		for archive, more := tar.NewReader(content), true; more; {
			member, err := archive.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			if err != nil && !errors.Is(err, tar.ErrInsecurePath) { // nothing is written under a member's name
				return fmt.Errorf("reading the archive %s: %w", f.name, err)
			}
			if member.Typeflag != tar.TypeReg || !names.MatchString(member.Name) || strings.HasPrefix(path.Base(member.Name), "._") {
				continue
			}
			if member.Size > limit {
				return fmt.Errorf("%s: %.200q is larger than %d MiB", f.name, member.Name, limit>>20)
			}
			data, err := io.ReadAll(archive)
			if err != nil {
				return fmt.Errorf("reading %.200q in %s: %w", member.Name, f.name, err)
			}
			if more, err = use(member.Name, data); err != nil {
				return fmt.Errorf("%s: %w", f.name, err)
			}
		}
		return nil
	})
}

// isShardList reports whether a file's first line names an archive, as in WeNet's data.list.
func isShardList(head []byte) bool {
	first, _, _ := strings.Cut(strings.TrimSpace(string(head)), "\n")
	return tarName.MatchString(strings.TrimSpace(first)) && !strings.ContainsAny(first, " ,{")
}

func readShardList(ctx context.Context, f *file, text *unpack.Stream, next emit) error {
	return eachLine(f, text, func(line string, _ int) (more bool, err error) {
		shard, err := f.sibling(fromRecipe(f, line))
		if err != nil {
			return false, err
		}
		err = readWebDataset(ctx, localFile(shard), func(r *row) bool {
			more = next(r)
			return more
		})
		return more, err
	})
}
