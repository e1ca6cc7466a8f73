package datasets

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// ramp is 2 s at 1 kHz, whose samples say in which hundredth of a second they lie.
func ramp() string {
	wav := []byte(wavOf(2000))
	for i := range 2000 {
		wav[44+i] = byte(i / 10)
	}
	return string(wav)
}

// spoken lists what is sent of each clip: where in a ramp it starts, if it is of one,
// its length by its own bytes, its transcript and its language.
func spoken(t *testing.T, samples []Sample) (lines []string) {
	t.Helper()
	for _, s := range samples {
		wav, err := s.Audio.Bytes()
		check(t, err)
		line := fmt.Sprint(time.Duration(len(wav)-44) * time.Millisecond)
		equal(t, s.Audio.Duration.String(), line)
		if wav[44] != 0x80 {
			line = fmt.Sprint(time.Duration(wav[44])*10*time.Millisecond, "+", line)
		}
		if line += " " + s.Audio.Transcript; s.Audio.Language != "" {
			line += " [" + s.Audio.Language + "]"
		}
		lines = append(lines, strings.TrimSpace(line))
	}
	return lines
}

// tarOf takes names and contents in turn.
func tarOf(members ...string) string {
	var b bytes.Buffer
	w := tar.NewWriter(&b)
	for i := 0; i < len(members); i += 2 {
		_ = w.WriteHeader(&tar.Header{Name: members[i], Size: int64(len(members[i+1]))})
		_, _ = w.Write([]byte(members[i+1]))
	}
	_ = w.Close()
	return b.String()
}

func gzipOf(content string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(content))
	_ = w.Close()
	return b.String()
}

const (
	lhotseRecordingRow = `{"id":"r","sampling_rate":1000,"sources":[{"type":"file","channels":[0],"source":"a.wav"},{"type":"file","channels":[1],"source":"r.wav"}]}`
	neverRun           = "a shell command in place of audio, which is never run"
)

func lhotseCut(recording string) string {
	return `{"id":"c","start":1,"duration":0.25,"channel":1,"type":"MonoCut","recording":` + recording +
		`,"supervisions":[{"start":0.1,"duration":0.1,"text":"home","language":"English"},{"start":0,"duration":0.1,"text":"go","language":"English"}]}` + "\n"
}

func TestToolkitLayouts(t *testing.T) {
	a, b, r := wavOf(500), wavOf(250), ramp()
	whole, parts := []string{"500ms rain fell", "250ms go home"}, []string{"0s+500ms rain fell", "1s+250ms go home"}
	const text = "u2\tgo home\r\n\r\nu1  rain fell\r\n"
	kaldi := files{"wav.scp": "u1 a.wav\nu2 b b.wav\n", "text": text, "a.wav": a, "b b.wav": b, "split2/1/wav.scp": "u1 a.wav"}
	recipe := files{"data/test/wav.scp": "r audio/r.wav", "data/test/text": text, "data/test/segments": "u1 r 0.0 0.5\nu2 r 1.0 1.25 A\n", "data/train/wav.scp": "", "audio/r.wav": r}
	supervised := files{"a.wav": a, "r.wav": r, "x_recordings_test.jsonl.gz": gzipOf(lhotseRecordingRow),
		"x_supervisions_test.jsonl.gz": gzipOf(`{"id":"s","recording_id":"r","start":1,"duration":0.25,"channel":1,"text":"go home"}`)}
	shard := tarOf("d/a.wav", a, "d/b.json", `{"text":"go home"}`, "d/._b.wav", "junk", "d/b.wav", b, "d/a.txt", "rain fell\n")
	rows := func(content string) files { return files{"rows": content, "a.wav": a, "b.wav": b, "r.wav": r} }

	for _, c := range []struct {
		kind, name string
		files      files
		under      string
		options    Options
		want       []string
		skipped    map[string]int
		warns      string
	}{
		{kind: "kaldi", name: "a folder", files: kaldi, want: whole},
		{kind: "kaldi", name: "its text", files: kaldi, under: "text", want: whole},
		{kind: "kaldi", name: "a split of a recipe", files: recipe, options: Options{Split: "test"}, want: parts},
		{kind: "kaldi", name: "what is not a file", under: "wav.scp",
			files:   files{"r.wav": r, "wav.scp": "r r.wav\nc sox r.wav -t wav - |\nk raw.ark:12", "segments": "1 c 0 1\n2 k 0 1\n3 gone 0 1\n4 r 1.5 -1", "utt2lang": "4 fr", "text": "1 x"},
			want:    []string{"1.5s+500ms  [fr]"},
			skipped: map[string]int{neverRun: 1, "audio inside a Kaldi archive": 1, "a recording that wav.scp does not list": 1}, warns: "no line for 3 of the 4"},

		{kind: "lhotse", name: "supervisions", files: supervised, want: parts[1:]},
		{kind: "lhotse", name: "recordings", files: supervised, under: "x_recordings_test.jsonl.gz", want: []string{"500ms"}},
		{kind: "lhotse", name: "cuts", under: "rows",
			files: rows(lhotseCut(lhotseRecordingRow) + `{"id":"m","type":"MixedCut","tracks":[]}` +
				lhotseCut(`{"sources":[{"type":"command","channels":[1],"source":"cat r.wav"}]}`) +
				lhotseCut(`{"sources":[{"type":"file","channels":[0,1],"source":"r.wav"}]}`) +
				lhotseCut(`{"sources":[{"type":"file","channels":[1],"source":"r.wav"}],"transforms":[{"name":"Speed"}]}`) +
				strings.Replace(lhotseCut(lhotseRecordingRow), `"start":0.1`, `"start":0.4`, 1)),
			want: []string{"1s+250ms go home [English]"},
			skipped: map[string]int{
				neverRun: 1, "a mixed or padding cut": 1, "channels that are not a file of their own": 1,
				"a recording with transforms": 1, "a transcript that runs past its cut": 1,
			}},

		{kind: "speechbrain", name: "samples", under: "save/test.csv", want: parts,
			files: files{"r.wav": r, "save/test.csv": "ID,duration,wav,start,stop,wrd\n1,2.0,$data_root/r.wav,0,500,rain fell\n2,0.25,$data_root/r.wav,1000,1250,go home\n"}},
		{kind: "speechbrain", name: "seconds", under: "rows", want: []string{parts[0], "1s+1s on"},
			files: rows("ID,duration,wav,start,stop,wrd\n1,0.5,r.wav,0,0.5,rain fell\n2,1,r.wav,1,2,on\n")},
		{kind: "speechbrain", name: "from a spreadsheet", under: "rows", want: parts[1:], files: rows("Id,Duration,Wav,Start,Stop,Wrd\n1,0.25,r.wav,1000.0,1250.0,go home\n")},
		{kind: "speechbrain", name: "the first tables", under: "rows", want: parts[1:],
			files: rows("ID, duration, wav, wav_format, wav_opts, wrd, wrd_format\n\n1, 0.25, r.wav, wav, start:1000 stop:1250, go home, string\n")},
		{kind: "speechbrain", name: "JSON", under: "rows", want: []string{whole[0], parts[1]},
			files: rows(`{"u1":{"wav":"{data_root}/a.wav","length":0.5,"words":"rain fell"},"u2":{"wav":{"file":"r.wav","start":1000,"stop":1250},"words":"go home"}}`)},

		{kind: "ljspeech", name: "a folder", want: []string{"500ms At five.", `250ms He said "go`}, skipped: map[string]int{"audio file not found": 1},
			files: files{"wavs/1.wav": a, "wavs/2.wav": b, "metadata.csv": "0|Gone.|Gone.\n1|At 5.|At five.\n2|He said \"go|\n"}},
		{kind: "ljspeech", name: "paths and speakers", under: "rows", files: rows("a.wav|7|rain fell\nb.wav|go home|7\n"), want: whole},

		{kind: "ljspeech", name: "a speaker's name last", under: "rows", files: rows("a.wav|rain fell|p225\nb.wav|p226|go home\n"), want: whole},
		{kind: "ljspeech", name: "phones last", under: "rows", files: rows("b.wav|s|EN|go home|_ g ow _|0 0 2 0|1 2 1\n"), want: []string{whole[1] + " [EN]"}},
		{kind: "clips", name: "TIMIT", files: files{"SA1.WAV": a, "SA1.TXT": "0 46797 rain fell\n"}, want: whole[:1]},
		{kind: "speech", name: "dur", under: "rows", files: rows(`{"audio":"r.wav","start":1,"dur":0.25,"text":"go home"}`), want: parts[1:]},
		{kind: "speech", name: "timestamps", under: "rows", files: rows(`{"audio":"r.wav","start_timestamp":1,"end_timestamp":1.25,"text":"go home"}`), want: parts[1:]},
		{kind: "speech", name: "a length of no unit", under: "rows", files: rows(`{"audio":"r.wav","offset":1,"length":250}`), want: []string{"1s+1s"}, warns: `"length" is not used`},
		{kind: "nemo", name: "Canary's answer", under: "rows", files: rows(`{"audio_filepath":"b.wav","answer":"x","target_lang":"en"}`), want: []string{"250ms"}, warns: `rows' "answer" is not used`},

		{kind: "webdataset", name: "in any order", files: files{"0.tar": shard}, under: "0.tar", want: whole},
		{kind: "webdataset", name: "a split", files: files{"test-0.tar.gz": gzipOf(shard), "train-0.tar": shard}, options: Options{Split: "test"}, want: whole},
		{kind: "webdataset", name: "WeNet's list", files: files{"shards/0.tar": shard, "data.list": "shards/0.tar\nshards/0.tar\n"}, want: append(whole, whole...)},
		{kind: "webdataset", name: "no texts", files: files{"0.tar": tarOf("a.wav", a)}, want: []string{"500ms"}, warns: "no transcript"},

		{kind: "clips", name: "texts beside", files: files{"a.wav": a, "a.txt": "\ufeffrain\r\nfell\r\n", "b.wav": b, "b.json": `{"sentence":"go home"}`, "README.txt": "x"}, want: whole},
		{kind: "clips", name: "one clip", files: files{"a.wav": a, "a.lab": "rain fell"}, under: "a.wav", want: whole[:1]},
		{kind: "clips", name: "texts apart", files: files{"wav48/p/a.wav": a, "txt/p/a.txt": "rain fell"}, want: whole[:1]},
		{kind: "clips", name: "an unknown list", files: files{"a.wav": a, "all.txt": "a rain"}, want: []string{"500ms"}, warns: `"all.txt" is not used`},

		{kind: "clips", name: "the text of all parts", files: files{"talk.1.wav": a, "talk.txt": "rain fell go home"}, want: []string{"500ms"}, warns: `"talk.txt" is not used`},
		{kind: "clips", name: "one clip beside a manifest", files: files{"a.wav": a, "a.json": `{"text":"rain"} {"text":"fell"}`}, under: "a.wav", want: []string{"500ms"}},

		{kind: "nemo", name: "named like its clip", files: files{"r.wav": r, "r.json": `{"audio_filepath":"r.wav","offset":1,"duration":0.25,"text":"go home"}`}, want: parts[1:]},
		{kind: "nemo", name: "offsets", under: "rows", want: append(parts, "1.5s+500ms on [de]"),
			files: rows(`{"audio_filepath":"r.wav","offset":0,"duration":0.5,"text":"rain fell"} {"audio_filepath":"r.wav","offset":1.0,"duration":0.25,"text":"go home"}
				{"audio_filepath":"r.wav","offset":1.5,"text":"on","source_lang":"de"}`)},
		{kind: "nemo", name: "a duration alone", under: "rows", files: rows(`{"audio_filepath":"r.wav","duration":0.5}`), want: []string{"0s+2s"}, warns: `"duration" is not used`},

		{kind: "speech", name: "WeNet", files: files{"r.wav": r, "data.list": `{"key":"u","wav":"r.wav","txt":"go home","start":1.0,"end":1.25}`}, want: parts[1:]},
		{kind: "speech", name: "FunASR", under: "rows", files: rows(`{"key":"u","source":"b.wav","target":"go home"}`), want: whole[1:]},
		{kind: "speech", name: "milliseconds", under: "rows", files: rows("Path;Start ms;End ms;Transcript\nr.wav;1000;1250;go home\n"), want: parts[1:]},
		{kind: "speech", name: "a header with bars", under: "rows", files: rows("wav|text\nb.wav|go home\n"), want: whole[1:]},
		{kind: "speech", name: "clock times in the audio", under: "rows", want: parts[1:],
			files: rows(`{"audio":{"path":"r.wav","start_time":"00:00:01,000","end_time":"0:01.25"},"sentence":"go home"}`)},
		{kind: "speech", name: "already cut", under: "rows", files: rows(`{"audio":"b.wav","begin_time":0.1,"end_time":0.35,"text":"go home"}`), want: whole[1:], warns: `"begin_time" and "end_time" are not used`},
		{kind: "speech", name: "embedded and already cut", under: "rows", want: []string{"250ms"}, warns: `"start" and "end" are not used`,
			files: rows(`{"start":7000,"end":7250,"audio":"data:audio/wav;base64,` + base64.StdEncoding.EncodeToString([]byte(b)) + `"}`)},
		{kind: "speech", name: "a date", under: "rows", files: rows(`{"audio":"b.wav","start_time":"2026-01-01 10:00:00"}`), want: []string{"250ms"}, warns: `"start_time" is not used`},
		{kind: "speech", name: "an unknown transcript", under: "rows", files: rows(`{"audio":"b.wav","humanTranscript":"x","gender":"f"}`), want: []string{"250ms"}, warns: `"humanTranscript" is not used`},
		{kind: "speech", name: "a language's number", under: "rows", files: rows(`{"audio":"b.wav","language":3}`), want: []string{"250ms"}, warns: `"language" is not used`},
		{kind: "audiofolder", name: "bounds", files: files{"r.wav": r, "metadata.csv": "file_name,start,end,text,lang\nr.wav,1,1.25,go home,en\n"}, want: []string{parts[1] + " [en]"}},
	} {
		t.Run(c.kind+"/"+c.name, func(t *testing.T) {
			d := open(t, filepath.Join(c.files.write(t), c.under), c.options)
			equal(t, d.Kind(), c.kind)
			equal(t, spoken(t, all(t, d)), c.want)
			equal(t, fmt.Sprint(d.Skipped()), fmt.Sprint(c.skipped))
			if warnings := strings.Join(d.Warnings(), "\n"); !strings.Contains(warnings, c.warns) || c.warns == "" && warnings != "" {
				t.Errorf("got the warnings %q; want %q", warnings, c.warns)
			}
			ix, err := d.Index()
			check(t, err)
			var indexed []Sample
			for i := range ix.Len() {
				if s, err := ix.Sample(i); err == nil {
					indexed = append(indexed, s)
				}
			}
			equal(t, spoken(t, indexed), c.want)
		})
	}
}

func TestPromptsNamedLikeCuts(t *testing.T) {
	dir := files{"a.jsonl": `{"prompt":"a"}`, "tax_cuts.jsonl": `{"prompt":"b"}`}.write(t)
	equal(t, prompts(all(t, open(t, dir, Options{}))), []string{"a", "b"})
}

func TestToolkitErrors(t *testing.T) {
	for want, given := range map[string]files{
		neverRun + `: "echo hi |"`:                       {"wav.scp": "u echo hi |"},
		`text:2: "u" is listed twice`:                    {"wav.scp": "u a.wav", "text": "u a\nu b"},
		"segments:1: a segment is":                       {"wav.scp": "r a.wav", "segments": "u r 0"},
		`segments:1: "end" is "1,5"`:                     {"wav.scp": "r a.wav", "segments": "u r 0 1,5", "a.wav": wavOf(10)},
		"a split that chooses one: a/wav.scp, b/wav.scp": {"a/wav.scp": "", "b/wav.scp": ""},
		"need their recordings":                          {"supervisions.jsonl": `{"recording_id":"r","start":0,"duration":1}`},
		`cuts.jsonl:1: "start" is ""`:                    {"cuts.jsonl": strings.Replace(lhotseCut(lhotseRecordingRow), `"start":1`, `"start":null`, 1)},
		"no clips in it":                                 {"a.tar": tarOf("a.png", pngOf(1))},
		"unexpected EOF":                                 {"a.tar": tarOf("a.wav", wavOf(2000))[:1500]},
		`"a.txt": the text is not UTF-8`:                 {"a.wav": wavOf(10), "a.txt": "caf\xe9"},
	} {
		failsWith(t, readError(t, given.write(t), Options{}), want)
	}
}

func TestKaldiJoinsByNameInAnyOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	texts, want, segments := make([]string, 50), []string{}, ""
	for i, place := range random.Perm(len(texts)) {
		start, length := random.IntN(100), 2+2*random.IntN(40)
		segments += fmt.Sprintf("u%d r %.2f %.2f\n", i, float64(start)/100, float64(start+length)/100)
		texts[place] = fmt.Sprintf("u%d word %d", i, i)
		want = append(want, fmt.Sprintf("%v+%v word %d", time.Duration(start)*10*time.Millisecond, time.Duration(length)*10*time.Millisecond, i))
	}
	dir := files{"r.wav": ramp(), "wav.scp": "r r.wav", "segments": segments, "text": strings.Join(texts, "\n")}.write(t)
	equal(t, spoken(t, all(t, open(t, dir, Options{}))), want)
}

func FuzzSpeechLists(f *testing.F) {
	for _, seed := range []string{"u r 0 0.5", "r.wav|7|text", lhotseCut(lhotseRecordingRow), "ID,duration,wav,start,stop\n1,1,r.wav,0,500", tarOf("a.wav", wavOf(10), "a.json", "{}")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		dir := files{"r.wav": ramp(), "wav.scp": "r r.wav", "segments": content, "rows": content}.write(t)
		for _, name := range []string{"segments", "rows"} {
			if err := readError(t, filepath.Join(dir, name), Options{}); err != nil && !strings.Contains(err.Error(), dir) {
				t.Errorf("the error names no file: %v", err)
			}
		}
	})
}
