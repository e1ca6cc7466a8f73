package datasets

import (
	"path/filepath"
	"testing"
)

func TestSpeechLayouts(t *testing.T) {
	const header = "client_id\tpath\tsentence\n"
	commonVoice := files{
		"tw/clips/a.mp3": wavOf(10), "tw/clips/b.mp3": wavOf(20), "tw/clip_durations.tsv": "clip\tduration[ms]\n",
		"tw/test.tsv": header + "1\ta.mp3\t\"Go,\" he said\n", "tw/dev.tsv": header + "2\tb.mp3\tA \" alone",
		"cy/clips/c.mp3": wavOf(30), "cy/validated.tsv": "\"client_id\"\t\"path\"\t\"sentence\"\n\"3\"\t\"c.mp3\"\t\"Bore da\"\n",
	}
	libriSpeech := files{
		"test-clean/1/2/1-2-0.flac": wavOf(10), "test-clean/1/2/1-2.trans.txt": "1-2-0 HELLO THERE\r\n\r\n1-2-1 NO FILE\r\n",
		"dev-clean/3/4/3-4-0.flac": wavOf(20), "dev-clean/3/4/3-4.trans.txt": "3-4-0 BYE",
	}
	splits := files{
		"train/a.wav": wavOf(10), "train/metadata.csv": "file_name,transcription,english\na.wav,hallo,hello\n",
		"test/b.wav": wavOf(20), "test/metadata.jsonl": `{"file_name":"b.wav","text":"bye"}`,
	}
	bare := files{"a.WAV": wavOf(10), "more/test-1.wav": wavOf(20), "._a.WAV": "junk", ".git/b.wav": wavOf(5), "notes.txt": "x"}
	listed := files{"a.wav": wavOf(10), "test-1.wav": wavOf(20), "metadata.csv": "file_name,text\ntest-1.wav,hi\n"}
	nemo := files{"a.wav": wavOf(2000), "manifest.json": `{"audio_filepath":"a.wav","duration":99,"text":"all"}
		{"audio_filepath":"a.wav","offset":1.0,"duration":1,"text":"end"} {"audio_filepath":"a.wav","offset":0,"duration":1,"text":"start"}`}

	for _, c := range []struct {
		name, kind string
		files      files
		under      string
		options    Options
		want       []string
	}{
		{"a language's folder", "common-voice", commonVoice, "tw", Options{}, []string{`a.wav 10ms "Go," he said`}},
		{"the Hub's name for dev", "common-voice", commonVoice, "tw", Options{Config: "tw", Split: "validation"}, []string{`b.wav 20ms A " alone`}},
		{"a language as config", "common-voice", commonVoice, "", Options{Config: "cy"}, []string{"c.wav 30ms Bore da"}},
		{"all subsets", "librispeech", libriSpeech, "", Options{}, []string{"3-4-0.wav 20ms BYE", "1-2-0.wav 10ms HELLO THERE"}},
		{"one subset", "librispeech", libriSpeech, "", Options{Split: "test-clean"}, []string{"1-2-0.wav 10ms HELLO THERE"}},
		{"the Hub's names", "librispeech", libriSpeech, "", Options{Config: "clean", Split: "validation"}, []string{"3-4-0.wav 20ms BYE"}},
		{"a split", "audiofolder", splits, "", Options{Split: "test"}, []string{"b.wav 20ms bye"}},
		{"another transcript", "audiofolder", splits, "", Options{PromptField: "english"}, []string{"a.wav 10ms hello"}},
		{"a clip named like a split", "audiofolder", listed, "", Options{}, []string{"test-1.wav 20ms hi"}},
		{"metadata passed over", "clips", listed, "", Options{Format: "clips"}, []string{"a.wav 10ms", "test-1.wav 20ms"}},
		{"a bare folder", "clips", bare, "", Options{}, []string{"a.wav 10ms", "test-1.wav 20ms"}},
		{"one clip", "clips", bare, "a.WAV", Options{}, []string{"a.wav 10ms"}},
		{"whole recordings and parts", "nemo", nemo, "", Options{}, []string{"a.wav 2s all", "a.wav 1s end", "a.wav 1s start"}},
	} {
		t.Run(c.kind+"/"+c.name, func(t *testing.T) {
			d := open(t, filepath.Join(c.files.write(t), c.under), c.options)
			equal(t, d.Kind(), c.kind)
			equal(t, heard(all(t, d)), c.want)
		})
	}
	failsWith(t, readError(t, commonVoice.write(t), Options{}), "name a language", "cy/validated.tsv, tw/dev.tsv, tw/test.tsv")
	failsWith(t, readError(t, libriSpeech.write(t), Options{Split: "test-other"}), `named for "test-other"`)
}

func TestFolderOfImagesWithPrompts(t *testing.T) {
	dir := files{"test.png": pngOf(1), "metadata.csv": "file_name,question\ntest.png,What?\n"}.write(t)
	equal(t, all(t, open(t, dir, Options{PromptField: "question"})), []Sample{{Turns: []Turn{user("What?", pngMedia("test.png", 1))}}})
}

func TestLocalCopyOfHubDataset(t *testing.T) {
	copied := files{
		"ihm/test-00000-of-00002.jsonl": `{"prompt":"a"}`, "ihm/test-00001-of-00002.jsonl": `{"prompt":"b"}`,
		"ihm/train-00000-of-00001.jsonl": `{"prompt":"c"}`, "sdm/test-00000-of-00001.jsonl": `{"prompt":"d"}`,
	}
	equal(t, prompts(all(t, open(t, copied.write(t), Options{Config: "ihm", Split: "test"}))), []string{"a", "b"})
	failsWith(t, readError(t, copied.write(t), Options{Config: "ihm", Split: "dev"}), `no split "dev"`)

	copied["README.md"] = "---\nconfigs:\n- config_name: far\n  data_files:\n  - split: eval\n    path: sdm/*\n---\n"
	equal(t, prompts(all(t, open(t, copied.write(t), Options{Config: "far"}))), []string{"d"})
}

func TestFolderOfSeveralKinds(t *testing.T) {
	const lengths = `"timestamp":1,"input_length":1,"output_length":1}`
	dir := files{"a.jsonl": `{"chat_id":1,` + lengths, "b.jsonl": `{` + lengths}.write(t)
	failsWith(t, readError(t, dir, Options{}), "b.jsonl:1: this file is not bailian")
}
