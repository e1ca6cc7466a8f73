package audio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

func held(data []byte) Recording {
	return Recording{SectionReader: io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))}
}

func runFFmpeg(t *testing.T, args string, more ...string) []byte {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, "ffmpeg"), slices.Concat([]string{"-nostdin", "-v", "error"}, strings.Fields(args), more)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v: %s", cmd, err, &stderr)
	}
	return out
}

// sweep writes 6 s in which no stretch is like another, and each channel differs.
func sweep(t *testing.T, name string, rate int, options string) (path string, data []byte) {
	t.Helper()
	path = filepath.Join(t.TempDir(), name)
	runFFmpeg(t, fmt.Sprintf("-f lavfi -i aevalsrc=0.5*sin(400*t*(t+2))|0.4*sin(300*t*(t+5)):d=6:s=%d %s", rate, options), path)
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return path, data
}

func cutterOf(t *testing.T, r Recording) *Cutter {
	t.Helper()
	data, _ := io.ReadAll(io.NewSectionReader(r, 0, r.Size()))
	info, err := Probe(data)
	if err != nil {
		t.Fatal(err)
	}
	c, err := NewCutter(r, info.Format)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// cut returns a part as a file and its samples, having checked what Part foretold.
func cut(t *testing.T, c *Cutter, r Recording, start, end time.Duration) (file, samples []byte) {
	t.Helper()
	part := c.Part(start, end)
	file, err := part.WAV(r)
	if err != nil {
		t.Fatalf("%v to %v: %v", start, end, err)
	}
	if info, err := Probe(file); err != nil || info.Duration != part.Duration || int64(len(file)) != part.Size {
		t.Fatalf("foretold %v and %d bytes; got %v, %v and %d", part.Duration, part.Size, info, err, len(file))
	}
	_, rest, _ := bytes.Cut(file, []byte("data"))
	return file, rest[4:][:binary.LittleEndian.Uint32(rest)]
}

func TestCutsAreFFmpegsSampleForSample(t *testing.T) {
	var logged bytes.Buffer
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	for _, c := range []struct {
		name         string
		rate         int
		options, raw string
	}{
		{"plain.wav", 16000, "-ac 1", "s16le"},
		{"extensible.wav", 44100, "-c:a pcm_s24le -rf64 always", "s24le"},
		{"float.wav", 8000, "-c:a pcm_f32le", "f32le"},
		{"phone.wav", 8000, "-ac 1 -c:a pcm_mulaw", "mulaw"},
		{"mono.flac", 16000, "-ac 1 -sample_fmt s16 -frame_size 192", "s16le"},
		{"24k.flac", 24000, "-sample_fmt s16", "s16le"},
		{"deep.flac", 44100, "-sample_fmt s32", "s24le"},
	} {
		t.Run(c.name, func(t *testing.T) {
			path, data := sweep(t, c.name, c.rate, c.options)
			whole := runFFmpeg(t, "-i", path, "-f", c.raw, "-")
			frames := 6 * c.rate
			size, r := len(whole)/frames, held(slices.Concat([]byte("ID3\x04\x00\x00\x00\x00\x00\x02ab\x00"), data))
			cutter, random := cutterOf(t, r), rand.New(rand.NewPCG(1, 2))
			parts := [][2]int{{0, 1}, {0, frames}, {frames - 1, frames}}
			for range 30 {
				first := random.IntN(frames)
				parts = append(parts, [2]int{first, min(frames, first+1+random.IntN(5000))})
			}
			at := func(frame int) time.Duration { return time.Duration(frame) * time.Second / time.Duration(c.rate) }
			for _, p := range parts {
				if _, got := cut(t, cutter, r, at(p[0]), at(p[1])); !bytes.Equal(got, whole[p[0]*size:p[1]*size]) {
					t.Errorf("samples %d to %d differ", p[0], p[1])
				}
			}
			// ffmpeg must also read our header as we mean it.
			file, _ := cut(t, cutter, r, 1234*time.Millisecond, 4321*time.Millisecond)
			ours := filepath.Join(t.TempDir(), "part.wav")
			if err := os.WriteFile(ours, file, 0o600); err != nil {
				t.Fatal(err)
			}
			if !bytes.Equal(runFFmpeg(t, "-i", ours, "-f", "s32le", "-"), runFFmpeg(t, "-i", path, "-af", "atrim=1.234:4.321", "-f", "s32le", "-")) {
				t.Error("the part is not the one that ffmpeg cuts")
			}
		})
	}
	if logged.Len() > 0 {
		t.Errorf("the decoder logged %.200s", &logged)
	}
}

func TestACutIsTheFileThatFLACWrites(t *testing.T) {
	source, _ := sweep(t, "source.wav", 16000, "")
	program, path := testenv.Program(t, "flac"), source+".flac"
	if out, err := exec.Command(program, "-s", "-8", "-o", path, source).CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	want, err := exec.Command(program, "-s", "-d", "-c", "--skip=40008", "--until=70000", path).Output()
	data, readErr := os.ReadFile(path)
	if err = errors.Join(err, readErr); err != nil {
		t.Fatal(err)
	}
	if got, _ := cut(t, cutterOf(t, held(data)), held(data), 2500500*time.Microsecond, 4375*time.Millisecond); !bytes.Equal(got, want) {
		t.Errorf("our file of %d bytes is not flac's of %d", len(got), len(want))
	}
}

// The reference is the whole file decoded, with no seeking.
func TestOtherFormatsAreCutByFFmpeg(t *testing.T) {
	for _, c := range []struct {
		name    string
		rate    int
		options string
	}{
		{"vbr.mp3", 22050, "-q:a 5"},
		{"a.ogg", 16000, "-c:a libvorbis"},
		{"a.opus", 48000, "-c:a libopus"},
		{"a.m4a", 16000, "-c:a aac -aac_pns 0"},
		{"a.webm", 48000, "-c:a libopus"},
		{"live.webm", 48000, "-c:a libopus -live 1"},
		{"adpcm.wav", 8000, "-c:a adpcm_ms"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			path, data := sweep(t, c.name, c.rate, "-ac 1 "+c.options)
			whole, r := runFFmpeg(t, "-i", path, "-f", "s16le", "-"), held(data)
			cutter := cutterOf(t, r)
			for _, p := range [][2]int{{500, 760}, {4200, 6000}} {
				_, got := cut(t, cutter, r, time.Duration(p[0])*time.Millisecond, time.Duration(p[1])*time.Millisecond)
				want := whole[p[0]*c.rate/1000*2 : p[1]*c.rate/1000*2]
				// After a seek, a decoder's state may round otherwise. Being one
				// sample off would be a difference of over 1,000.
				if worst := largestDifference(got, want); len(got) != len(want) || worst > 50 {
					t.Errorf("%v ms: %d bytes for %d, which differ by up to %v", p, len(got), len(want), worst)
				}
			}
		})
	}
}

func largestDifference(a, b []byte) (worst float64) {
	for i := 0; i+1 < min(len(a), len(b)); i += 2 {
		worst = max(worst, math.Abs(float64(int16(binary.LittleEndian.Uint16(a[i:])))-float64(int16(binary.LittleEndian.Uint16(b[i:])))))
	}
	return worst
}

func TestFFmpegTakesAPathOnlyForAFile(t *testing.T) {
	testenv.Program(t, "ffmpeg")
	data := clip(t, "cbr-8k.mp3")
	cutter := cutterOf(t, held(data))
	_, want := cut(t, cutter, held(data), time.Second/2, time.Second)
	t.Chdir(t.TempDir())
	for _, name := range []string{"-version", "-", "pipe:0", "concat:a.mp3|b.mp3", "data:,x", "list.m3u8", "%03d.png", "other.mp3"} {
		if err := os.WriteFile(name, data, 0o600); err != nil {
			continue // the system allows no such name
		}
		r := held(data)
		r.Path = name
		if _, got := cut(t, cutter, r, time.Second/2, time.Second); !bytes.Equal(got, want) {
			t.Errorf("%s gave other samples", name)
		}
	}
	// Left to guess the format, ffmpeg would play other.mp3.
	r := held([]byte("ffconcat version 1.0\nfile other.mp3\n"))
	r.Path = "list.mp3"
	if err := os.WriteFile(r.Path, []byte("ffconcat version 1.0\nfile other.mp3\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := NewCutter(r, "mp3"); err == nil {
		t.Error("a playlist was followed")
	}
}

func TestAPartThatIsNotThereIsAnError(t *testing.T) {
	for name, rate := range map[string]int{"a.flac": 16000, "24k.flac": 24000} {
		_, data := sweep(t, name, rate, "-sample_fmt s16")
		cutter := cutterOf(t, held(data))
		if _, err := cutter.Part(5*time.Second, 6*time.Second).WAV(held(data[:len(data)/2])); err == nil {
			t.Errorf("%s: half of the file gave its last second", name)
		}
		data[len(data)-1]++
		if _, err := cutter.Part(5*time.Second, 6*time.Second).WAV(held(data)); err == nil {
			t.Errorf("%s: a wrong checksum passed", name)
		}
	}
	r := held(clip(t, "cbr-8k.mp3"))
	if _, err := cutterOf(t, r).Part(time.Second, 2*time.Second).WAV(r); err == nil {
		t.Error("what an MP3 file lacks was filled with silence")
	}
}

func checkCut(t *testing.T, data []byte) {
	info, err := Probe(data)
	if err != nil || info.Format != "wav" && info.Format != "flac" {
		return
	}
	cutter, err := NewCutter(held(data), info.Format)
	if err != nil {
		return
	}
	if part := cutter.Part(info.Duration/3, info.Duration/2); part.Size < 1<<20 {
		if file, err := part.WAV(held(data)); err == nil && int64(len(file)) != part.Size {
			t.Fatalf("got %d bytes for %d", len(file), part.Size)
		}
	}
}

var cutByUs = []string{"piped.wav", "rf64.wav", "plain.flac", "piped.flac"}

func TestCutDamaged(t *testing.T) {
	t.Setenv("PATH", "")
	for _, name := range cutByUs {
		whole, random := clip(t, name), rand.New(rand.NewPCG(1, 2))
		for n := range 500 {
			damaged := slices.Clone(whole)
			damaged[n%200], damaged[random.IntN(len(damaged))] = byte(random.Int()), byte(random.Int())
			checkCut(t, damaged)
		}
	}
}

func FuzzCut(f *testing.F) {
	f.Setenv("PATH", "")
	for _, name := range cutByUs {
		f.Add(clip(f, name))
	}
	f.Fuzz(checkCut)
}

func TestLanguageCode(t *testing.T) {
	for name, want := range map[string]string{
		"fr": "fr", "FR": "fr", "zh-CN": "zh", "en_us": "en", "deu": "de", "French": "fr", "Mandarin Chinese": "zh",
		"cmn_hans_cn": "zh", "yue": "yue", "tl": "tl", "jw": "jw", "": "", "und": "", "Klingon": "Klingon",
	} {
		if got := LanguageCode(name); got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
}
