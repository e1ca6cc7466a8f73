package audio

import (
	"bytes"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// Two seconds of noise, encoded by ffmpeg to a pipe and to a file.
func TestMeterFollowsEachFormat(t *testing.T) {
	ffmpeg, dir := testenv.Program(t, "ffmpeg"), t.TempDir()
	const ms = time.Millisecond
	// Where an encoder does not say what it added, a player plays that too.
	cases := []struct {
		name  string
		flags []string
		added time.Duration
	}{
		{"file.wav", nil, 0},
		{"float.wav", []string{"-c:a", "pcm_f32le", "-ac", "2"}, 0},
		{"file.flac", nil, 0},
		{"piped.flac", []string{"-seekable", "0"}, 0},
		{"file.mp3", nil, 0},
		{"bare.mp3", []string{"-write_xing", "0", "-id3v2_version", "0"}, 75 * ms},
		{"file.aac", nil, 90 * ms},
		{"file.opus", []string{"-page_duration", "100000"}, 0},
		{"file.ogg", []string{"-c:a", "libvorbis", "-page_duration", "100000"}, 0},
	}
	args := []string{"-nostdin", "-v", "error", "-f", "lavfi", "-i", "anoisesrc=d=2:r=24000:seed=1"}
	for _, c := range cases {
		args = append(append(args, c.flags...), filepath.Join(dir, c.name))
	}
	if out, err := exec.Command(ffmpeg, args...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	rng := rand.New(rand.NewPCG(1, 2))
	for _, c := range cases {
		file, err := os.ReadFile(filepath.Join(dir, c.name))
		if err != nil {
			t.Fatal(err)
		}
		for copies := time.Duration(1); copies <= 2; copies++ {
			for _, most := range []int{1, 50, 5000, 1 << 20} {
				var m Meter
				for rest := bytes.Repeat(file, int(copies)); len(rest) > 0; {
					n := min(1+rng.IntN(most), len(rest))
					m.Write(rest[:n])
					rest = rest[n:]
				}
				if got := m.Length() / copies; !m.Known() || got < 2*time.Second || got > 2*time.Second+c.added {
					t.Errorf("%d of %s in pieces of up to %d: %v each, known %v", copies, c.name, most, got, m.Known())
				}
			}
		}
		var m Meter
		if m.Write(file[:40]); m.Playable() != 0 {
			t.Errorf("the header of %s plays for %v", c.name, m.Playable())
		}
		if m.Write(file[40 : len(file)/2]); m.Playable() < 600*ms || m.Playable() > 1100*ms {
			t.Errorf("half of %s plays for %v", c.name, m.Playable())
		}
	}
}

const meterWAV = "RIFF\x00\x00\x00\x00WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x40\x1f\x00\x00\x80\x3e\x00\x00\x02\x00\x10\x00data"

func TestMeterDoesNotTrustTheSizeOfAStreamedWAV(t *testing.T) {
	for _, size := range []string{"\x00\x00\x00\x00", "\xff\xff\xff\xff", "\x00\x10\x00\x00", "\x80\x3e\x00\x00"} {
		var m Meter
		if m.Write(append([]byte(meterWAV+size), make([]byte, 16000)...)); m.Length() != time.Second {
			t.Errorf("with the size %x: %v", size, m.Length())
		}
	}
}

func FuzzMeter(f *testing.F) {
	for _, seed := range []string{meterWAV + "\x02\x00\x00\x00abcdefghijklmnop", "fLaC\x80\x00\x00\x22", "OggS", "ID3\x04", "\xff\xf1\x50\x80\x01\x9f\xfc", "\xff\xf3\x14\xc4"} {
		f.Add(append([]byte(seed), bytes.Repeat([]byte{1}, 60)...), uint8(3))
	}
	f.Fuzz(func(t *testing.T, data []byte, size uint8) {
		var whole, cut Meter
		whole.Write(data)
		for piece := range slices.Chunk(data, 1+int(size)) {
			cut.Write(piece)
		}
		if whole.Length() != cut.Length() || whole.Length() < 0 {
			t.Errorf("%v whole and %v in pieces", whole.Length(), cut.Length())
		}
	})
}
