package datasets

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// inSamples stands for the unit of a bound that counts samples.
const inSamples time.Duration = 0

// timeUnits are the endings with which a field's name gives its unit.
var timeUnits = []struct {
	ending string
	unit   time.Duration
}{
	{"", time.Second}, {"_s", time.Second}, {"_sec", time.Second}, {"_secs", time.Second}, {"_seconds", time.Second},
	{"_ms", time.Millisecond}, {"_sample", inSamples}, {"_samples", inSamples},
}

var startSpellings, endSpellings, durationSpellings = withUnits(speechFields.start), withUnits(speechFields.end), withUnits(speechFields.duration)

// withUnits returns each name with each of timeUnits, in their order.
func withUnits(names []string) (spellings []string) {
	for _, name := range names {
		for _, u := range timeUnits {
			spellings = append(spellings, name+u.ending)
		}
	}
	return spellings
}

const (
	// boundsSlack allows for a manifest's rounding and an encoder's padding.
	boundsSlack = 150 * time.Millisecond
	// durationSlack is how far a stated duration may be off without a warning.
	durationSlack = 500 * time.Millisecond
)

// notABound matches when a clip was recorded, as a date or in Unix time, and pandas's
// empty cell.
var notABound = regexp.MustCompile(`^(\d{4}-\d\d-|1\d{9}|(?i:nan)$)`)

// cutToBounds narrows a clip to the part that its row gives, if it gives one.
func (dec *rowDecoder) cutToBounds(r *speechRow, clip *Audio) error {
	start, startField, err := dec.bound(r, startSpellings, clip)
	if err != nil {
		return err
	}
	end, endField, err := dec.bound(r, endSpellings, clip)
	if err != nil {
		return err
	}
	length, lengthField, err := dec.bound(r, durationSpellings, clip)
	switch {
	case startField == "" && endField == "":
		if dec.opening && length > 0 && length+durationSlack < clip.Duration {
			dec.noteUnused(&row{value: r.objects[0]}, oneOf(lengthField), `Clips are longer than that, and are sent whole; to cut them, give each row an "offset".`)
		}
		return nil
	case start < 0:
		return fmt.Errorf("%q is negative", startField)
	case endField != "":
	case err != nil:
		return err
	case length > 0:
		end = start + length
	default:
		end = toEnd
		if dec.opening {
			dec.noteUnused(&row{value: r.objects[0]}, lengthWord.MatchString, `Each part runs to the end of its recording; to end it sooner, give "duration" in seconds.`)
		}
	}
	r.used = append(r.used, startField, endField)
	// Sets such as AMI on the Hub hold each part as a clip of its own, and say where
	// it lay in the recording.
	off := (end - start - clip.Duration).Abs()
	fits := end > 0 && off <= boundsSlack && off < end-clip.Duration
	if embedded := clip.path == ""; fits || embedded && max(start, end) > clip.Duration+durationSlack {
		if dec.opening {
			dec.noteUnused(&row{value: r.objects[0]}, oneOf(startField, endField), "The part would lie past the end of the clip, which is taken as already cut and is sent whole.")
		}
		return nil
	}
	return dec.narrow(clip, start, end)
}

// bound returns the time in the first of the fields that the row has, and that
// field's name. Kaldi's -1 is toEnd.
func (d *Dataset) bound(r *speechRow, spellings []string, clip *Audio) (at time.Duration, field string, err error) {
	for i, name := range spellings {
		in, found := r.find(name)
		text := in.get(name).label()
		if found == "" || text == "" || notABound.MatchString(text) {
			continue
		}
		if n, _ := strconv.ParseFloat(text, 64); n == -1 {
			return toEnd, name, nil
		}
		unit := timeUnits[i%len(timeUnits)].unit
		if unit == inSamples {
			at, err = d.timeOfSample(name, text, clip)
		} else if at, err = in.time(name, unit); err != nil && strings.Contains(text, ":") {
			at, err = clockTime(text, err)
		}
		return at, name, err
	}
	return 0, "", nil
}

// clockTime reads 01:02:03.5 or 02:03.5, as subtitles have them, or returns otherwise.
func clockTime(text string, otherwise error) (time.Duration, error) {
	parts := strings.Split(strings.Replace(text, ",", ".", 1), ":")
	if len(parts) == 2 {
		parts = append([]string{"0"}, parts...)
	}
	if len(parts) == 3 {
		if at, err := time.ParseDuration(parts[0] + "h" + parts[1] + "m" + parts[2] + "s"); err == nil && at >= 0 {
			return at, nil
		}
	}
	return 0, otherwise
}

func (d *Dataset) timeOfSample(field, text string, clip *Audio) (time.Duration, error) {
	n, err := strconv.ParseUint(strings.TrimSuffix(text, ".0"), 10, 33)
	if err != nil {
		return 0, fmt.Errorf("%q is %.40q; it must be a whole number of samples", field, text)
	}
	cutter, err := d.cachedCutter(clip.Media)
	if err != nil {
		return 0, err
	}
	return time.Duration(n) * time.Second / time.Duration(cutter.Rate()), nil
}
