package audio

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

const tone = 1250 * time.Millisecond

// Where a file cannot say what its encoder added, the duration is that of the
// samples ffmpeg decodes, or for M4A and Vorbis in WebM the one ffprobe prints.
var clips = map[string]Info{
	"piped.wav":           {"wav", "audio/wav", tone},
	"rf64.wav":            {"wav", "audio/wav", tone},
	"adpcm.wav":           {"wav", "audio/wav", 10205 * time.Second / 8000},
	"plain.flac":          {"flac", "audio/flac", tone},
	"piped.flac":          {"flac", "audio/flac", tone},
	"vbr.mp3":             {"mp3", "audio/mpeg", tone},
	"cbr-8k.mp3":          {"mp3", "audio/mpeg", tone},
	"piped.mp3":           {"mp3", "audio/mpeg", 28800 * time.Second / 22050},
	"plain.ogg":           {"ogg", "audio/ogg", tone},
	"plain.opus":          {"opus", "audio/ogg", tone},
	"plain.webm":          {"webm", "audio/webm", tone},
	"live.webm":           {"webm", "audio/webm", tone},
	"chromium.webm":       {"webm", "audio/webm", 2280 * time.Millisecond},
	"vorbis.webm":         {"webm", "audio/webm", 1282 * time.Millisecond},
	"plain.m4a":           {"m4a", "audio/mp4", tone},
	"no-edit-list.m4a":    {"m4a", "audio/mp4", 1378 * time.Millisecond},
	"fragmented.m4a":      {"m4a", "audio/mp4", 1378 * time.Millisecond},
	"part-fragmented.m4a": {"m4a", "audio/mp4", 1378 * time.Millisecond},
}

func clip(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestProbe(t *testing.T) {
	for name, want := range clips {
		data := clip(t, name)
		if got, err := Probe(data); err != nil || got != want {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, want)
		}
		if !Sniff(data[:SniffLen]) {
			t.Errorf("%s: Sniff does not know it", name)
		}
	}
}

func TestProbeTaggedAndJoined(t *testing.T) {
	id3v2 := append([]byte("ID3\x04\x00\x00\x00\x00\x01\x00"), bytes.Repeat([]byte("\xff\xfb\x90\x00"), 32)...)
	id3v1 := append([]byte("TAG"), make([]byte, 125)...)
	mp3, opus := clip(t, "vbr.mp3"), clip(t, "plain.opus")
	for name, c := range map[string]struct {
		parts [][]byte
		want  time.Duration
	}{
		"MP3 between tags":  {[][]byte{id3v2, mp3, id3v1}, tone},
		"FLAC behind a tag": {[][]byte{id3v2, clip(t, "plain.flac")}, tone},
		"joined MP3":        {[][]byte{mp3, id3v1, id3v2, mp3}, 2 * tone},
		"chained Opus":      {[][]byte{opus, opus}, 2 * tone},
		"WAV cut short":     {[][]byte{clip(t, "piped.wav")[:44+1000]}, 500 * time.Millisecond},
	} {
		if got, err := Probe(slices.Concat(c.parts...)); err != nil || got.Duration != c.want {
			t.Errorf("%s: got %v, %v; want %v", name, got.Duration, err, c.want)
		}
	}
}

func TestProbeRefuses(t *testing.T) {
	for _, text := range []string{"", "root:x:0:0:root:/root:/bin/sh", "ID3 is a kind of tag", "\xff\xd8\xff\xe0\x00\x10JFIF", "RIFF\x00\x00\x00\x00WEBPVP8 "} {
		if _, err := Probe([]byte(text)); !errors.Is(err, errUnknownFormat) {
			t.Errorf("%q: got %v, want errUnknownFormat", text, err)
		}
	}
	for name, keep := range map[string]int{"piped.wav": 30, "plain.flac": 20, "piped.flac": 4000, "plain.ogg": 2000, "plain.m4a": 1000, "vbr.mp3": 100, "plain.webm": 400} {
		if got, err := Probe(clip(t, name)[:keep]); err == nil || got.Format != clips[name].Format {
			t.Errorf("%d bytes of %s: got %v, %v; want its format and an error", keep, name, got, err)
		}
	}
}

func checkProbe(t *testing.T, data []byte) {
	info, err := Probe(data)
	if info.Duration < 0 || info.Duration > maxDuration+time.Second || err != nil && info.Duration != 0 {
		t.Fatalf("got %v, %v", info, err)
	}
	if err == nil && !Sniff(data[:min(len(data), SniffLen)]) {
		t.Fatalf("Sniff turns away what Probe reads as %v", info)
	}
}

func TestProbeDamaged(t *testing.T) {
	for name := range clips {
		whole, random := clip(t, name), rand.New(rand.NewPCG(1, 2))
		for n := range 500 {
			checkProbe(t, whole[:n])
			checkProbe(t, whole[:random.IntN(len(whole))])
			damaged := slices.Clone(whole)
			for range 3 {
				damaged[random.IntN(len(damaged))] = []byte{0, 1, 0x7f, 0xff}[random.IntN(4)]
			}
			checkProbe(t, damaged)
		}
	}
}

func FuzzProbe(f *testing.F) {
	for name := range clips {
		f.Add(clip(f, name))
	}
	f.Fuzz(checkProbe)
}

// BenchmarkProbe takes the format that costs most, as all its frames are counted.
func BenchmarkProbe(b *testing.B) {
	data := bytes.Repeat(clip(b, "vbr.mp3"), 200)
	b.SetBytes(int64(len(data)))
	for b.Loop() {
		if _, err := Probe(data); err != nil {
			b.Fatal(err)
		}
	}
}
