package hub

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/store/hub/hubtest"
)

// repoOf returns files that each hold their own name.
func repoOf(card, names string) hubtest.Repo {
	files := map[string][]byte{".gitattributes": nil, cardName: []byte(card)}
	for name := range strings.FieldsSeq(names) {
		files[name] = []byte(name)
	}
	return hubtest.Repo{Files: files}
}

// contents resolves a split and returns what its files hold, or the error.
func contents(t *testing.T, c *Client, dataset, config, split string) string {
	t.Helper()
	found, err := c.Resolve(t.Context(), dataset, config, split)
	if err != nil {
		return err.Error()
	}
	var all []string
	for _, f := range found.Files {
		_, data := mustDownload(t, c, f)
		all = append(all, string(data))
	}
	return strings.Join(all, " ")
}

const twoConfigs = "---\r\nconfigs:\r\n- config_name: a(1)\r\n  data_files:\r\n  - split: test\r\n    path: [a(1)/test-*, 'extra/**/[xy].parquet']\r\n" +
	"- config_name: b\r\n  default: true\r\n  data_dir: b\r\n  data_files: '*.csv'\r\n---\r\n# Title\r\n---\r\n"

func TestResolve(t *testing.T) {
	h, c := newClient(t)
	shards := func(names ...string) (list [][]byte) {
		for _, name := range names {
			list = append(list, []byte(name))
		}
		return list
	}
	partial := repoOf("", "data/train-00000-of-00001.parquet")
	partial.Parquet = map[string][][]byte{"default/partial-train": shards("cut")}
	for id, repo := range map[string]hubtest.Repo{
		"converted": {Parquet: map[string][][]byte{
			"GeoQA+(a,b)/train": shards("geo0", "geo1"), "all/test.clean": shards("clean"), "all/test.other": shards("other"),
		}},
		"partial":  partial,
		"scripted": {Parquet: partial.Parquet},
		"card":     repoOf(twoConfigs, "a(1)/test-0.parquet a(1)/train-0.parquet extra/deep/x.parquet extra/z.parquet b/rows.csv b/old/rows.csv"),
		"sharded":  repoOf("", "data/dev.x-00001-of-00002.parquet data/dev.x-00000-of-00002.parquet data/train-00000-of-00001.parquet"),
		"words":    repoOf("", "my_dev.jsonl.gz my_dev.csv train/1.jsonl latest.jsonl dataset_infos.json"),
		"plain":    repoOf("", "ShareGPT.json raw/part1.json clean.py"),
		"clips":    repoOf("", "b.wav a.wav metadata.csv"),
		"rarer":    repoOf("", "a.oga b.weba c.bmp d.tif e.TIFF f.txt"),
		"code":     repoOf("", "loader.py"),
		"broken":   repoOf("---\nconfigs: [\n---\n", "a.json"),
	} {
		h.AddDataset("org/"+id, repo)
	}
	cases := []struct{ dataset, config, split, want string }{
		{"converted", "GeoQA+(a,b)", "", "geo0 geo1"},
		{"converted", "", "test.clean", "clean"},
		{"converted", "", "", "several configs (subsets); name one of GeoQA+(a,b), all"},
		{"converted", "all", "", "several splits; name one of test.clean, test.other"},
		{"converted", "al", "", `no config (subset) "al"; it has GeoQA+(a,b), all`},
		{"converted", "all", "test", `no split "test"; it has test.clean, test.other`},
		{"partial", "", "", "data/train-00000-of-00001.parquet"},
		{"scripted", "", "", "cut"},
		{"card", "a(1)", "test", "a(1)/test-0.parquet extra/deep/x.parquet"},
		{"card", "", "", "b/rows.csv"},
		{"sharded", "", "dev.x", "data/dev.x-00000-of-00002.parquet data/dev.x-00001-of-00002.parquet"},
		{"sharded@main", "", "", "data/train-00000-of-00001.parquet"},
		{"words", "", "validation", "my_dev.jsonl.gz"},
		{"words", "", "test", "it has train, validation"},
		{"plain", "", "", "ShareGPT.json"},
		{"plain/raw/part1.json", "", "", "raw/part1.json"},
		{"clips", "", "", "metadata.csv a.wav b.wav"},
		{"rarer", "", "", "a.oga b.weba c.bmp d.tif e.TIFF"},
		{"code", "", "", "audio or image files"},
		{"broken", "", "", "name one file after the id"},
	}
	// The first pass must leave in the cache all that the second needs.
	for _, c.Offline = range []bool{false, true} {
		for _, r := range cases {
			got := contents(t, c, "org/"+r.dataset, r.config, r.split)
			if got != r.want && (!strings.HasPrefix(got, "dataset org/") || !strings.HasSuffix(got, r.want)) {
				t.Errorf("offline %v, %+v: got %q", c.Offline, r, got)
			}
		}
	}
	if _, err := c.Resolve(t.Context(), "org/unseen", "", ""); !errors.Is(err, ErrOffline) {
		t.Errorf("offline, an unseen dataset gave %v", err)
	}
}

func TestPythonsCopyWinsOverTheParquetAPI(t *testing.T) {
	h, c := newClient(t)
	repo := repoOf("", "train.jsonl")
	repo.Parquet = map[string][][]byte{"default/train": {[]byte("converted")}}
	h.AddDataset("org/data", repo)
	commit, repoCache := hubtest.Commit(repo.Files), filepath.Join(c.Cache, "datasets--org--data")
	for path, content := range map[string]string{"refs/main": commit, "snapshots/" + commit + "/train.jsonl": "train.jsonl"} {
		path = filepath.Join(repoCache, path)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for _, c.Offline = range []bool{true, false} {
		if got := contents(t, c, "org/data", "", ""); got != "train.jsonl" || h.Sent() != 0 {
			t.Errorf("offline %v: got %q, and %d bytes were sent", c.Offline, got, h.Sent())
		}
	}
}

func TestGatedAndMissingDatasets(t *testing.T) {
	h, c := newClient(t)
	h.AddDataset("org/gated", hubtest.Repo{Gated: true})
	for id, want := range map[string]error{"org/gated": errGated, "org/typo": errNoRepo} {
		if _, err := c.Resolve(t.Context(), id, "", ""); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", id, err, want)
		}
	}
}

func FuzzCard(f *testing.F) {
	f.Add(twoConfigs, "a(1)/test-0.parquet")
	f.Fuzz(func(t *testing.T, card, name string) {
		configs, _ := parseCard([]byte(card))
		for _, splits := range layOut(Repo{}, []string{name}, configs).configs {
			for _, files := range splits {
				if files[0].Path != name {
					t.Errorf("%q is not in the repository", files[0].Path)
				}
			}
		}
	})
}
