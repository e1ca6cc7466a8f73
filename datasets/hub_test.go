package datasets

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"go.uber.org/goleak"

	"github.com/tokentape/tokentape/internal/store/hub/hubtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func hubWith(t *testing.T, repo hubtest.Repo) *hubtest.Hub {
	h := hubtest.New(t)
	h.AddDataset("acme/set", repo)
	h.Setenv(t)
	return h
}

func (fs files) repo() hubtest.Repo {
	r := hubtest.Repo{Files: map[string][]byte{}}
	for name, content := range fs {
		r.Files[name] = []byte(content)
	}
	return r
}

func take(t *testing.T, d *Dataset, n int) {
	t.Helper()
	for _, err := range d.Samples() {
		check(t, err)
		if n--; n == 0 {
			return
		}
	}
	t.Fatalf("%d samples too few", n)
}

func TestHubConfigAndSplit(t *testing.T) {
	ami, err := os.ReadFile("testdata/ami-like.parquet")
	check(t, err)
	libri, err := os.ReadFile("testdata/librispeech-like.parquet")
	check(t, err)
	hubWith(t, hubtest.Repo{Parquet: map[string][][]byte{"ihm/test": {ami, libri}, "ihm/train": {libri}, "sdm/test": {libri}}})

	o := Options{Config: "ihm", Split: "test"}
	want := append(heard(all(t, open(t, "testdata/ami-like.parquet", o))), heard(all(t, open(t, "testdata/librispeech-like.parquet", o)))...)
	equal(t, heard(all(t, open(t, "hf:acme/set", o))), want)
	failsWith(t, readError(t, "hf:acme/set", Options{}), "ihm, sdm")

	t.Setenv("HF_HUB_OFFLINE", "1")
	equal(t, heard(all(t, open(t, "hf:acme/set", o))), want)
}

func TestHubDownloadsOnlyTheRowGroupsRead(t *testing.T) {
	type row struct {
		Prompt string `parquet:"prompt"`
	}
	rows, random := make([]row, 80), rand.NewChaCha8([32]byte{})
	for i := range rows {
		noise := make([]byte, 50_000)
		_, _ = random.Read(noise)
		rows[i].Prompt = fmt.Sprintf("%x", noise)
	}
	shard := []byte(parquetOf(t, rows, parquet.MaxRowsPerRowGroup(10)))
	h := hubWith(t, hubtest.Repo{Parquet: map[string][][]byte{"default/train": {shard, append(shard[:len(shard):len(shard)], "never read"...)}}})

	d := open(t, "hf:acme/set", Options{})
	take(t, d, 15)
	sent, requests := h.Sent(), len(h.Requests())
	if group := int64(len(shard) / 8); sent < 2*group || sent >= 3*group || requests > 25 {
		t.Errorf("two row groups of %d bytes took %d bytes and %d requests", group, sent, requests)
	}
	take(t, d, 15)
	equal(t, h.Sent(), sent)
}

func TestHubRepositoryWithoutParquet(t *testing.T) {
	record := `{"conversations":[{"from":"human","value":"` + strings.Repeat("a", 4000) + `"}]}`
	array := "[" + strings.Repeat(record+",\n", 999) + `{"conversations":["last"]}]`
	h := hubWith(t, files{"chats.json": array, "README.md": "No header."}.repo())

	for _, source := range []string{"hf:acme/set", "hf:acme/set/chats.json"} {
		take(t, open(t, source, Options{}), 5)
	}
	if sent := h.Sent(); sent > int64(len(array)/3) {
		t.Errorf("five rows took %d of %d bytes", sent, len(array))
	}
	ix, err := open(t, "hf:acme/set", Options{}).Index()
	check(t, err)
	last, err := ix.Sample(999)
	check(t, err)
	equal(t, last.Turns, []Turn{user("last")})
	if sent := h.Sent(); sent > int64(len(array)+100) {
		t.Errorf("a file of %d bytes took %d", len(array), sent)
	}
}

func TestHubFolderOfClips(t *testing.T) {
	private := filepath.Join(files{"private.wav": wavOf(99)}.write(t), "private.wav")
	h := hubWith(t, files{
		"data/a.wav": wavOf(10), "data/b.wav": wavOf(20),
		"data/metadata.csv": "file_name,text\na.wav,one\n" + private + ",x\n../../up.wav,x\ngone.wav,x\nb.wav,two\n",
	}.repo())
	d := open(t, "hf:acme/set", Options{})
	for _, r := range h.Requests() {
		if strings.HasSuffix(r.Path, "b.wav") {
			t.Errorf("%s was asked for before its row was", r.Path)
		}
	}
	equal(t, heard(all(t, d)), []string{"a.wav 10ms one", "b.wav 20ms two"})
	equal(t, d.Skipped(), map[string]int{"a file outside the dataset": 2, "audio file not found": 1})

	hubWith(t, files{"a.wav": wavOf(10), "b.wav": wavOf(20)}.repo())
	equal(t, heard(all(t, open(t, "hf:acme/set", Options{}))), []string{"a.wav 10ms", "b.wav 20ms"})
}

func TestHubGivesUpOnMediaKeptElsewhere(t *testing.T) {
	var rows strings.Builder
	for i := range 500 {
		fmt.Fprintf(&rows, `{"prompt":"a","image":"%d.jpg"}`, i)
	}
	h := hubWith(t, files{"rows.json": rows.String()}.repo())
	failsWith(t, readError(t, "hf:acme/set", Options{}), "like the 20 before it")
	if n := len(h.Requests()); n > 60 {
		t.Errorf("it took %d requests to give up", n)
	}
}

func TestTwoVersionsOfOneDatasetAreNotReadTogether(t *testing.T) {
	const row = `[{"prompt":"a"}]`
	versions := files{"chats_v3.json": row, "chats_v3_no_sorry.json": row}
	hubWith(t, versions.repo())
	failsWith(t, readError(t, "hf:acme/set", Options{}), "chats_v3_no_sorry.json", "as in hf:acme/set/chats_v3.json")
	equal(t, len(all(t, open(t, "hf:acme/set/chats_v3.json", Options{}))), 1)
	failsWith(t, readError(t, versions.write(t), Options{}), "two versions")

	parts := files{"chats.json": row, "chats_part2.JSON": row, "chatsworth.json": row, "maths.json": row}
	equal(t, len(all(t, open(t, parts.write(t), Options{}))), 4)
}

func TestAHubNameWithoutItsPrefixIsExplained(t *testing.T) {
	failsWith(t, readError(t, "acme/set", Options{}), "hf:acme/set")
}
