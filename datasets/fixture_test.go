package datasets

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// files maps paths to content.
type files map[string]string

// write puts the files in a new folder.
func (fs files) write(t testing.TB) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range fs {
		path := filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, []byte(content), 0o600))
	}
	return dir
}

// writeRows writes a file whose name says nothing of its content.
func writeRows(t testing.TB, content string) string {
	t.Helper()
	return filepath.Join(files{"rows": content}.write(t), "rows")
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t testing.TB, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmp.Transformer("media", describeMedia)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func failsWith(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got the error %v; want one with %q", err, part)
		}
	}
}

func open(t testing.TB, source string, o Options) *Dataset {
	t.Helper()
	d, err := Open(t.Context(), source, o)
	check(t, err)
	t.Cleanup(func() { check(t, d.Close()) })
	return d
}

func collect(d *Dataset) (samples []Sample, err error) {
	for s, err := range d.Samples() {
		if err != nil {
			return samples, err
		}
		samples = append(samples, s)
	}
	return samples, nil
}

func all(t testing.TB, d *Dataset) []Sample {
	t.Helper()
	samples, err := collect(d)
	check(t, err)
	return samples
}

// readError returns what stops a whole reading of a source.
func readError(t testing.TB, source string, o Options) error {
	d, err := Open(t.Context(), source, o)
	if err != nil {
		return err
	}
	defer d.Close()
	_, err = collect(d)
	return err
}

func prompts(samples []Sample) (texts []string) {
	for _, s := range samples {
		texts = append(texts, s.Turns[0].Text)
	}
	return texts
}

// heard lists each clip's name, duration and transcript.
func heard(samples []Sample) (lines []string) {
	for _, s := range samples {
		lines = append(lines, strings.TrimSpace(fmt.Sprintln(s.Audio.Name, s.Audio.Duration, s.Audio.Transcript)))
	}
	return lines
}

func user(text string, images ...*Media) Turn { return Turn{Role: User, Text: text, Images: images} }
func assistant(text string) Turn              { return Turn{Role: Assistant, Text: text} }

func describeMedia(m Media) string {
	data, err := m.Bytes()
	return fmt.Sprintf("%s %s %d %s %.6x %v", m.Name, m.MIME, m.Size, m.URL, sha256.Sum256(data), err)
}

// pngOf is a PNG image, different for each width.
func pngOf(width int) string {
	var b bytes.Buffer
	if err := png.Encode(&b, image.NewGray(image.Rect(0, 0, width, 1))); err != nil {
		panic(err)
	}
	return b.String()
}

func pngMedia(name string, width int) *Media {
	data := []byte(pngOf(width))
	return &Media{Name: name, MIME: "image/png", Size: int64(len(data)), load: func() ([]byte, error) { return data, nil }}
}

// wavOf is that many milliseconds of 8-bit sound at 1 kHz.
func wavOf(ms int) string {
	size := func(n int) string { return string(binary.LittleEndian.AppendUint32(nil, uint32(n))) }
	return "RIFF" + size(36+ms) + "WAVEfmt " + size(16) + "\x01\x00\x01\x00" + size(1000) + size(1000) + "\x01\x00\x08\x00" +
		"data" + size(ms) + strings.Repeat("\x80", ms)
}
