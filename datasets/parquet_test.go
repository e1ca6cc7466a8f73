package datasets

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/parquet-go/parquet-go"
)

func fingerprint(t *testing.T, m *Media) string {
	data, err := m.Bytes()
	check(t, err)
	equal(t, int64(len(data)), m.Size)
	return fmt.Sprintf("%s %.6x", m.MIME, sha256.Sum256(data))
}

func TestSpeechInParquet(t *testing.T) {
	for _, c := range []struct {
		file    string
		samples []int // of each clip, at 16 kHz
		last    string
	}{
		{"ami-like", []int{10311, 22251, 24044, 13871, 18436, 12908, 19106, 483624, 15429, 16701, 18808, 14211},
			"AMI_ES2004b_H02_MEE073_0004647_0004736 audio/wav a8343f224767 THANK YOU"},
		{"librispeech-like", []int{45214, 42167, 38312, 41660, 37849, 46510, 47130, 41570},
			"2035-147960-0003 audio/flac eac7fce23967 AND SO THE LONG WINTER CAME TO AN END"},
	} {
		d := open(t, "testdata/"+c.file+".parquet", Options{})
		equal(t, d.Kind(), "speech")
		samples := all(t, d)
		var counts []int
		for _, s := range samples {
			counts = append(counts, int(s.Audio.Duration*16000/time.Second))
		}
		equal(t, counts, c.samples)
		last := samples[len(samples)-1]
		equal(t, last.ID+" "+fingerprint(t, &last.Audio.Media)+" "+last.Audio.Transcript, c.last)
	}
}

func TestImagesInParquet(t *testing.T) {
	for file, want := range map[string][]string{
		"vision-arena-like": {
			"q000|user: What colour is the circle?|image/png f76244edd88e",
			"q001|user: Describe this picture.|image/jpeg 95c3711948d2|user: Now in one word.",
			"q002|user: Compare the two images.|image/png f9bd44f2e42f|image/jpeg 8b09d6420139",
			"q003|user: 这张图片里有什么？😀|image/png 807a71aa7e13",
			"q004|user: Is it round?|image/webp ffcc73a2868f|assistant: Yes.|user: Is it black?",
			"q005|user: No image here: say hello.",
		},
		"onevision-like": {
			"ov-0|user: <image>\nWhat shape is this?|image/png f76244edd88e|assistant: A circle.",
			"ov-1|user: <image>\nWhat colour is it?|image/jpeg 95c3711948d2|assistant: Blue.|user: And the background?|assistant: White.",
			"ov-2|user: What is two plus two?|assistant: Four.",
			"ov-3|user: Count the shapes.\n<image>|image/png c6ff24dad547|assistant: One.",
			"ov-4|user: <image>\nGive a caption.|image/jpeg 51eb621afc78|assistant: An orange ellipse on white.",
		},
	} {
		var got []string
		for _, s := range all(t, open(t, "testdata/"+file+".parquet", Options{})) {
			parts := []string{s.ID}
			for _, turn := range s.Turns {
				parts = append(parts, fmt.Sprintf("%s: %s", turn.Role, turn.Text))
				for _, m := range turn.Images {
					parts = append(parts, fingerprint(t, m))
				}
			}
			got = append(got, strings.Join(parts, "|"))
		}
		equal(t, got, want)
	}
}

func parquetOf[Row any](t testing.TB, rows []Row, options ...parquet.WriterOption) string {
	var b bytes.Buffer
	check(t, parquet.Write(&b, rows, options...))
	return b.String()
}

type mediaColumn struct {
	Bytes []byte `parquet:"bytes"`
	Path  string `parquet:"path"`
}

func TestMediaColumnsOfAnyName(t *testing.T) {
	type chart struct {
		Question string      `parquet:"question"`
		Length   int32       `parquet:"output_len"`
		Chart    mediaColumn `parquet:"chart"`
		Legend   []byte      `parquet:"legend"`
	}
	path := writeRows(t, parquetOf(t, []chart{{"Why?", 9, mediaColumn{[]byte(pngOf(1)), `C:\data\c.bin`}, []byte(pngOf(2))}}))
	equal(t, all(t, open(t, path, Options{PromptField: "question"})),
		[]Sample{{Turns: []Turn{user("Why?", pngMedia("c.png", 1), pngMedia("image.png", 2))}, OutputTokens: 9}})

	type utterance struct {
		Sound    mediaColumn `parquet:"sound"`
		Sentence string      `parquet:"sentence"`
	}
	path = writeRows(t, parquetOf(t, []utterance{{mediaColumn{Bytes: []byte(wavOf(10))}, "hi"}}))
	equal(t, heard(all(t, open(t, path, Options{}))), []string{"audio.wav 10ms hi"})
}

func TestATimestampColumnIsADate(t *testing.T) {
	type call struct {
		At  time.Time `parquet:"TIMESTAMP,timestamp(microsecond)"`
		In  int32     `parquet:"ContextTokens"`
		Out int32     `parquet:"GeneratedTokens"`
	}
	start := time.Date(2024, 5, 1, 0, 0, 0, 0, time.UTC)
	samples := all(t, open(t, writeRows(t, parquetOf(t, []call{{start, 5, 1}, {start.Add(1500 * time.Millisecond), 6, 2}})), Options{}))
	equal(t, samples[1], Sample{Row: 1, At: 1500 * time.Millisecond, InputTokens: 6, OutputTokens: 2})
}

func TestDamagedParquetIsAnErrorNotAPanic(t *testing.T) {
	whole, err := os.ReadFile("testdata/onevision-like.parquet")
	check(t, err)
	path, random, refused := writeRows(t, ""), rand.New(rand.NewPCG(1, 2)), 0
	for range 300 {
		damaged := slices.Clone(whole)
		for range 4 {
			damaged[random.IntN(len(damaged))] ^= 1 << random.IntN(8)
		}
		check(t, os.WriteFile(path, damaged, 0o600))
		if err := readError(t, path, Options{}); err != nil {
			failsWith(t, err, path)
			refused++
		}
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}

func TestADamagedLengthCannotAskForMuchMemory(t *testing.T) {
	type line struct {
		Prompt string `parquet:"prompt,optional,dict"`
	}
	for _, version := range []int{1, 2} {
		whole := parquetOf(t, []line{{"one"}, {"two"}}, parquet.Compression(&parquet.Snappy), parquet.DataPageVersion(version))
		path := writeRows(t, whole)
		equal(t, prompts(all(t, open(t, path, Options{}))), []string{"one", "two"})
		for at := range whole {
			// This reads as a huge length, or as the head of a huge list.
			damaged := []byte(whole)
			copy(damaged[at:], "\xfc\xff\xff\xff\x01")
			check(t, os.WriteFile(path, damaged, 0o600))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			err := readError(t, path, Options{})
			runtime.ReadMemStats(&after)
			if used := after.TotalAlloc - before.TotalAlloc; used > 32<<20 {
				t.Errorf("damage at byte %d with pages of version %d took %d MiB (%v)", at, version, used>>20, err)
			}
		}
		check(t, os.WriteFile(path, []byte(whole[:len(whole)-1]), 0o600))
		failsWith(t, readError(t, path, Options{}), "cut short")
	}
}
