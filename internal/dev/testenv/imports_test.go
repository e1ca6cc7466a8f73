package testenv

import (
	"go/build"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
)

// layers reads the table of packages in docs/architecture.md: a row's number by folder.
func layers(t *testing.T) map[string]int {
	doc, err := os.ReadFile(filepath.Join(Root(), "docs", "architecture.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(doc), "| Packages | Job |\n")
	table, _, _ = strings.Cut(table, "\n\n")
	rows := map[string]int{}
	for row, line := range strings.Split(table, "\n") {
		for name := range strings.SplitSeq(strings.Split(line, "|")[1], ",") {
			rows[strings.Trim(name, " `")] = row
		}
	}
	return rows
}

func TestImportsFollowTheArchitecture(t *testing.T) {
	rows, checked := layers(t), 0
	rowOf := func(dir string) int {
		for name := dir; name != "."; name = path.Dir(name) {
			if row, listed := rows[name]; listed {
				return row
			}
		}
		t.Fatalf("%s is not in the table of docs/architecture.md", dir)
		return 0
	}
	err := fs.WalkDir(os.DirFS(Root()), ".", func(dir string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || !entry.IsDir() || dir == ".":
			return err
		case entry.Name() == "testdata" || entry.Name()[0] == '.':
			return fs.SkipDir
		}
		// A folder without Go files gives an error, and no imports.
		everySystem := build.Default
		everySystem.UseAllFiles = true
		pkg, _ := everySystem.ImportDir(filepath.Join(Root(), dir), 0)
		for _, imported := range pkg.Imports {
			if ours, ok := strings.CutPrefix(imported, "github.com/tokentape/tokentape/"); ok {
				if checked++; rowOf(ours) < rowOf(dir) {
					t.Errorf("%s imports %s, which is above it", dir, ours)
				}
			}
		}
		return nil
	})
	if err != nil || checked == 0 {
		t.Errorf("checked %d imports: %v", checked, err)
	}
}
