package datasets

import (
	"math"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// speechBrainKind is a manifest of SpeechBrain: a table with ID, duration and wav, or
// one JSON object that has each utterance under its id.
var speechBrainKind = &kind{
	name:   "speechbrain",
	speech: true,
	is: func(r *row) bool {
		if isSpeechBrainRow(r.value) {
			return true
		}
		for key, first := range r.members {
			// Keys that are ids tell it from a row with one object among its fields.
			return r.raw != nil && !oneOf(speechFields.audio...)(key) && !namedClip(first).isNull() && allObjects(r.value)
		}
		return false
	},
	readMany: func(dec *rowDecoder, r *row, add addSample) error {
		if !allObjects(r.value) {
			add(func(s *Sample) error { return dec.readSpeechBrain(r, r.get("id").label(), r.value, s) })
			return nil
		}
		for id, utterance := range r.members {
			if !add(func(s *Sample) error { return dec.readSpeechBrain(r, id, utterance, s) }) {
				break
			}
		}
		return nil
	},
}

func isSpeechBrainRow(v value) bool {
	_, isTable := v.v.(*cells)
	return isTable && v.has("ID", "duration") && (v.has("wav") || v.has("wav_path"))
}

func allObjects(v value) (all bool) {
	for _, child := range v.members {
		if all = child.keys() != nil; !all {
			break
		}
	}
	return all
}

var (
	// dataRoot is a folder that a recipe fills in, as in "{data_root}/a.wav".
	dataRoot = regexp.MustCompile(`^(\{\w+\}|\$[\w.]+)/+`)
	// oldBounds is how the first tables gave a part, in the column wav_opts.
	oldBounds = regexp.MustCompile(`\b(start|stop):(\d+)`)
)

func (dec *rowDecoder) readSpeechBrain(r *row, id string, utterance value, s *Sample) error {
	fields := map[string]any{}
	for _, key := range utterance.keys() {
		fields[strings.ToLower(strings.TrimSpace(key))] = utterance.get(key).v
	}
	fields["id"] = id
	clip := namedClip(utterance)
	delete(fields, "wav_opts")
	start, stop := utterance.get("start").label(), utterance.get("stop").label()
	if clip.keys() != nil {
		clip, start, stop = clip.get("file"), clip.get("start").label(), clip.get("stop").label()
	} else if bounds := oldBounds.FindAllStringSubmatch(utterance.get("wav_opts").label(), -1); bounds != nil {
		old := map[string]string{}
		for _, b := range bounds {
			old[b[1]] = b[2]
		}
		start, stop = old["start"], old["stop"]
	} else if !countsSamples(start, stop, utterance.get("duration", "length").label()) {
		start, stop = "", ""
	}
	if start+stop != "" {
		if stop == start { // SpeechBrain then reads to the end
			stop = "-1"
		}
		delete(fields, "start")
		delete(fields, "stop")
		delete(fields, "duration")
		fields["start_sample"], fields["stop_sample"] = start, stop
	}
	name := clip.label()
	if root := dataRoot.FindString(name); root != "" {
		name = fromRecipe(r.file, "."+string(filepath.Separator)+name[len(root):])
	} else {
		name = fromRecipe(r.file, name)
	}
	return dec.readClip(&row{file: r.file, value: value{fields}}, value{name}, s)
}

// countsSamples reports whether the columns start and stop are in samples, as in most
// recipes. Some have seconds, which are then no further apart than the duration.
func countsSamples(start, stop, duration string) bool {
	from, err1 := strconv.ParseUint(strings.TrimSuffix(start, ".0"), 10, 64)
	to, err2 := strconv.ParseUint(strings.TrimSuffix(stop, ".0"), 10, 64)
	seconds, err := strconv.ParseFloat(duration, 64)
	if err != nil || math.IsNaN(seconds) {
		seconds = 600 // long for an utterance, and as samples too short for a word
	}
	return err1 == nil && err2 == nil && (to == from || float64(to)-float64(from) > math.Ceil(seconds)+1)
}
