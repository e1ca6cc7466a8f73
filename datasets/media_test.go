package datasets

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"testing"
)

func TestImagesGoToTheTurnsThatAskForThem(t *testing.T) {
	inline := "data:image/jpeg;base64," + base64.StdEncoding.EncodeToString([]byte(pngOf(3)))
	dir := files{"img/a.png": pngOf(1), "img/b.jpg": pngOf(2), "rows.jsonl": `
		{"messages":["<image>One?",{"role":"assistant","content":"<image>"},"Two?<image>"],"images":["img/a.png","img/b.jpg"]}
		{"messages":[{"role":"system","content":"s"},"No marker."],"image":"img/a.png"}
		{"messages":[{"role":"user","content":[{"type":"image"}]}],"image":"` + inline + `"}`,
	}.write(t)
	samples := all(t, open(t, filepath.Join(dir, "rows.jsonl"), Options{}))
	a := pngMedia("a.png", 1)
	equal(t, samples, []Sample{
		{Turns: []Turn{user("<image>One?", a), assistant("<image>"), user("Two?<image>", pngMedia("b.png", 2))}},
		{Row: 1, Turns: []Turn{{Role: System, Text: "s"}, user("No marker.", a)}},
		{Row: 2, Turns: []Turn{user("", pngMedia("image.png", 3))}},
	})

	shared := samples[0].Turns[0].Images[0]
	if shared != samples[1].Turns[1].Images[0] {
		t.Error("two rows that name one file do not share its Media")
	}
	check(t, os.WriteFile(filepath.Join(dir, "img/a.png"), []byte("something else"), 0o600))
	_, err := shared.Bytes()
	failsWith(t, err, "has changed")
}

func TestManifestsReadOnlyMedia(t *testing.T) {
	dir := files{
		"secret.wav": "BM is how this password begins", "a.png": pngOf(1), "a.wav": wavOf(10),
		"cut.wav": wavOf(10)[:20], "empty.wav": wavOf(0), "folder.wav/x": "",
		"audio.json": `{"audio_filepath":"secret.wav"} {"audio_filepath":"a.png"} {"audio_filepath":"folder.wav"}
			{"audio_filepath":"` + os.DevNull + `"} {"audio_filepath":"gone.wav"} {"audio_filepath":"a.wav/b.wav"} {"audio_filepath":"cut.wav"}
			{"audio_filepath":"empty.wav"} {"audio_filepath":"http://127.0.0.1:1/a.wav"} {"audio_filepath":null} {"audio_filepath":"a.wav"}`,
		"images.csv": "prompt,image\na,secret.wav\nb,a.wav\nc,folder.wav\nd,gone.png\ne,a.png\nf,\n",
	}.write(t)

	d := open(t, filepath.Join(dir, "audio.json"), Options{})
	equal(t, heard(all(t, d)), []string{"a.wav 10ms"})
	equal(t, d.Skipped(), map[string]int{
		"not audio of a known format": 2, "audio is not a regular file": 2, "audio file not found": 2,
		"damaged audio": 1, "empty audio": 1, "audio given as a URL": 1, "no audio": 1,
	})

	d = open(t, filepath.Join(dir, "images.csv"), Options{})
	equal(t, prompts(all(t, d)), []string{"e", "f"})
	equal(t, d.Skipped(), map[string]int{"not an image": 2, "image is not a regular file": 1, "image file not found": 1})
}

func TestMediaPathsFromTheWorkingFolder(t *testing.T) {
	t.Chdir(files{"clips/a.wav": wavOf(10), "lists/rows.json": `{"audio":"clips/a.wav","text":"hi"}`}.write(t))
	equal(t, heard(all(t, open(t, "lists/rows.json", Options{}))), []string{"a.wav 10ms hi"})
}
