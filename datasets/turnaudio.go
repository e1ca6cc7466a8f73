package datasets

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// audioMarker stands in a text where LLaMA-Factory and ms-swift want a clip.
const audioMarker = "<audio>"

var withoutAudioMarkers = strings.NewReplacer(audioMarker+"\n", "", "\n"+audioMarker, "", audioMarker, "")

// A Clip is audio inside a conversation. One that the source only links to has
// just a URL. It has a Transcript only where the reply is meant to be that.
type Clip struct {
	Audio
	// BeforeText says that the clip comes before the turn's text.
	BeforeText bool
	// AsURL says that the source has it in an audio_url part.
	AsURL bool
}

// An audioSlot is a place that asks for the next of the row's clips.
type audioSlot struct {
	turn       int
	beforeText bool
}

func isAudioPart(partType string) bool {
	return partType == "input_audio" || partType == "audio_url" || partType == "audio"
}

// addAudioPart takes a part as OpenAI, vLLM or transformers' chat templates write it.
func (c *conversation) addAudioPart(t *Turn, part value, beforeText bool) error {
	source := part.get("input_audio").get("data")
	if data, _ := source.text(); data != "" && !strings.Contains(data, ":") { // base64 has no colon, and a URL has
		decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(data, "=\r\n"))
		if err != nil {
			return fmt.Errorf("the data of input_audio is not base64: %w", err)
		}
		a, err := audioMedium.embedded("", decoded)
		if err == nil {
			t.Clips = append(t.Clips, Clip{Audio: Audio{Media: a.Media, Duration: a.duration}, BeforeText: beforeText})
		}
		return err
	}
	for _, name := range []string{"audio_url", "audio", "url", "path", "value"} {
		if source.isEmpty() {
			source = part.get(name)
		}
	}
	if source.isEmpty() {
		c.audioSlots = append(c.audioSlots, audioSlot{len(c.turns), beforeText})
		return nil
	}
	return c.addClip(t, source, Clip{BeforeText: beforeText, AsURL: part.get("type").label() == "audio_url"})
}

func (c *conversation) addClip(t *Turn, source value, clip Clip) error {
	link := ""
	if embeddedBytes(source) == "" {
		link = cmp.Or(source.get("path", "url").label(), source.label())
	}
	if strings.HasPrefix(link, "http://") || strings.HasPrefix(link, "https://") {
		clip.URL = link
	} else {
		a, err := c.asset(audioMedium, c.row, source)
		if err != nil {
			return err
		}
		clip.Media, clip.Duration = a.Media, a.duration
	}
	t.Clips = append(t.Clips, clip)
	return nil
}

// placeAudio gives the row's clips to the turns that ask for them, and the rest
// to the user's first.
func (c *conversation) placeAudio() error {
	sources := c.row.unpacked(c.row.get("audios", "audio", "audio_files", "audio_url", "audio_path", "audio_filepath")).items()
	sources = slices.DeleteFunc(slices.Clone(sources), value.isEmpty)
	if len(sources) == 0 {
		sources = columnsOf(audioMedium, c.row)
	}
	slots := c.audioSlots
	// Without clips, <audio> is only text: an HTML tag. Where the parts hold the
	// clips themselves, a column repeats them.
	if len(slots) == 0 && slices.ContainsFunc(c.turns, func(t Turn) bool { return len(t.Clips) > 0 }) {
		sources = nil
	} else if len(slots) == 0 && len(sources) > 0 {
		slots = c.takeAudioMarkers()
	}
	if len(slots) > len(sources) {
		sources = append(sources, value{}) // which is refused as "no audio"
	}
	first := slices.IndexFunc(c.turns, func(t Turn) bool { return t.Role == User })
	for i, source := range sources {
		slot := audioSlot{turn: first}
		if i < len(slots) {
			slot = slots[i]
		}
		if slot.turn < 0 {
			continue
		}
		if err := c.addClip(&c.turns[slot.turn], source, Clip{BeforeText: slot.beforeText}); err != nil {
			return err
		}
	}
	c.setTranscripts()
	return nil
}

// takeAudioMarkers removes the markers from the texts, and returns their places.
func (c *conversation) takeAudioMarkers() (slots []audioSlot) {
	for i := range c.turns {
		t := &c.turns[i]
		pieces, beforeText := strings.Split(t.Text, audioMarker), true
		for _, before := range pieces[:len(pieces)-1] {
			beforeText = beforeText && strings.TrimSpace(before) == ""
			slots = append(slots, audioSlot{i, beforeText})
		}
		t.Text = withoutAudioMarkers.Replace(t.Text)
	}
	return slots
}

var (
	asksTranscript = regexp.MustCompile(`(?i)transcri|speech.to.text|what (is|was) (being )?said|转写|转录|语音转文|语音识别`)
	asksMore       = regexp.MustCompile(`(?i)translat|summar|翻译|总结`)
)

// setTranscripts finds the clips whose reply is meant to be a transcript. The answer
// to any other question about a clip would give a word error rate that means nothing.
func (c *conversation) setTranscripts() {
	clips := 0
	for _, t := range c.turns {
		clips += len(t.Clips)
	}
	var stated string
	if clips == 1 {
		stated = strings.TrimSpace(c.row.get("transcription", "transcript", "sentence").label())
	}
	for i, t := range c.turns {
		if t.Role != User || len(t.Clips) != 1 {
			continue
		}
		var reply string
		if i+1 < len(c.turns) && c.turns[i+1].Role == Assistant {
			reply = strings.TrimSpace(c.turns[i+1].Text)
		}
		question := t.Text
		if strings.TrimSpace(question) == "" && c.turns[0].Role == System {
			question = c.turns[0].Text
		}
		if asksTranscript.MatchString(question) && !asksMore.MatchString(question) || strings.EqualFold(reply, stated) {
			t.Clips[0].Transcript = cmp.Or(stated, reply)
		}
	}
}
