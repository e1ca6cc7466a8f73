package hub

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	commitHash = regexp.MustCompile(`^[0-9a-f]{40}$`)
	sha256Hash = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// isLocalPath says that a name from outside, joined to a folder, leads to
// something in that folder on every system.
func isLocalPath(name string) bool {
	_, err := filepath.Localize(name)
	return err == nil && name != "." && !strings.Contains(name, `\`)
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:32] }

// A repoCache is the cache folder of one repository. The layout is
// huggingface_hub's, and what that has no place for lies under .tokentape. The
// Arrow files that the datasets library builds under $HF_HOME/datasets are not read.
type repoCache string

func (c *Client) repoCache(r Repo) repoCache {
	kind := "models--"
	if r.dataset {
		kind = "datasets--"
	}
	return repoCache(filepath.Join(c.Cache, kind+strings.ReplaceAll(r.id, "/", "--")))
}

func (s repoCache) path(parts ...string) string {
	return filepath.Join(string(s), filepath.Join(parts...))
}

// snapshot returns the folder of a revision's files, or "" if there is none.
func (s repoCache) snapshot(revision string) string {
	if !commitHash.MatchString(revision) {
		ref, _ := os.ReadFile(s.path("refs", revision))
		revision = strings.TrimSpace(string(ref))
	}
	if !isLocalPath(revision) {
		return ""
	}
	return s.path("snapshots", revision)
}

// held returns the path of a file that is whole in the cache, or "".
func (s repoCache) held(revision, path string) string {
	if snapshot := s.snapshot(revision); snapshot != "" && isFile(filepath.Join(snapshot, path)) {
		return filepath.Join(snapshot, path)
	}
	return ""
}

// list returns the files of a revision that the cache holds.
func (s repoCache) list(revision string) []string {
	snapshot := s.snapshot(revision)
	if snapshot == "" {
		return nil
	}
	var paths []string
	_ = fs.WalkDir(os.DirFS(snapshot), ".", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && isFile(filepath.Join(snapshot, path)) {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// place is where a whole file lies under its own name.
func (s repoCache) place(v fileInfo) string {
	if v.Commit == "" {
		return s.path(".tokentape", "files", v.Blob, v.Path)
	}
	return s.path("snapshots", v.Commit, v.Path)
}

// publish gives a blob its name in a snapshot, and the snapshot its revision.
func (s repoCache) publish(v fileInfo) error {
	blob, place := s.path("blobs", v.Blob), s.place(v)
	if !isFile(place) {
		if err := os.MkdirAll(filepath.Dir(place), 0o755); err != nil {
			return err
		}
		target, err := filepath.Rel(filepath.Dir(place), blob)
		if err != nil {
			return err
		}
		// Windows gives symbolic links only to some users.
		if err := os.Symlink(target, place); err != nil && !errors.Is(err, fs.ErrExist) {
			if err := os.Rename(blob, place); err != nil {
				return err
			}
		}
	}
	if v.Commit == "" || v.Commit == v.Revision || s.snapshot(v.Revision) == s.snapshot(v.Commit) {
		return nil
	}
	return replaceFile(s.path("refs", v.Revision), []byte(v.Commit))
}

// replaceFile lets no other process see a part of the file.
func replaceFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "*.incomplete")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Chmod(0o644), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// withCacheFallback calls ask and caches its answer under question. If the Hub
// is unreachable, it returns the cached answer. Where there is one, ask is told
// to try only once.
func withCacheFallback[T any](s repoCache, question string, ask func(once bool) (T, error)) (T, error) {
	path := s.path(".tokentape", "answers", digest(question))
	var cached T
	data, err := os.ReadFile(path)
	isCached := err == nil && json.Unmarshal(data, &cached) == nil
	answer, err := ask(isCached)
	if err == nil {
		// A cache that cannot be written may still hold all that is needed.
		// huggingface_hub calls a repository without a snapshots folder corrupt.
		if data, err := json.Marshal(answer); err == nil && os.MkdirAll(s.path("snapshots"), 0o755) == nil {
			_ = replaceFile(path, data)
		}
	} else if isCached && isUnreachable(err) {
		return cached, nil
	}
	return answer, err
}
