package dialect

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
)

// billingHeader opens the block that Claude Code puts first in its system prompt.
// It differs in every request, so engines drop a block that begins with it.
const billingHeader = "x-anthropic-billing-header"

// A Salt is what opens each prompt of a cold run.
type Salt struct {
	// Tag goes before the first text. A prompt of token ids gets a few made from it.
	Tag string
	// Overwrite is set for filler, in which the salt takes the place of tokens. It
	// returns text with another beginning, or false if text is too short for that.
	Overwrite func(text string) (string, bool)
}

// Salted says what came of salting a body.
type Salted struct {
	// Covered says that the text of every prompt now begins with the salt.
	Covered bool
	// Media says that an image or audio comes before some prompt's first text.
	Media bool
	// Tools says that the request has tools, which many templates put first.
	Tools bool
	// Added is the most tokens by which a prompt can have grown.
	Added int
}

// Salt opens the first text of each prompt with the salt, so that no cache can
// hold any of it from before. A body with nothing to edit is returned as it is.
func (d *Dialect) Salt(body []byte, salt Salt) ([]byte, Salted) {
	r, err := d.read(view(body))
	if err != nil || d == Speech { // a salt would be read aloud
		return body, Salted{Media: d == Transcription}
	}
	prompts := [][]Turn{r.Turns}
	if r.Batch {
		prompts = slices.Collect(slices.Chunk(r.Turns, 1))
	}
	var splices []splice
	done := Salted{Covered: len(r.Turns) > 0, Tools: r.Tools != ""}
	for _, turns := range prompts {
		more, one := salt.prompt(view(body), turns)
		splices, done.Tools = append(splices, more...), done.Tools || one.Tools
		done.Covered, done.Media, done.Added = done.Covered && one.Covered, done.Media || one.Media, max(done.Added, one.Added)
	}
	return apply(body, splices), done
}

// prompt salts the first text or token ids of one prompt.
func (s Salt) prompt(body string, turns []Turn) (splices []splice, done Salted) {
	tagAt := func(at int) {
		quoted := quote(s.Tag)
		// No token is shorter than a byte, and the word after the tag may split anew.
		splices, done.Added = append(splices, splice{at, at, quoted[1 : len(quoted)-1]}), done.Added+len(s.Tag)+2
	}
	first := true
	for _, t := range turns {
		for _, p := range t.Parts {
			switch {
			case p.Kind == Text && t.Role == "system" && strings.HasPrefix(p.Text, billingHeader):
				// An engine may drop the whole block, only its first line, or nothing.
				if line := strings.Index(body[p.start:p.end], `\n`); line >= 0 && strings.Contains(strings.TrimSpace(p.Text), "\n") {
					tagAt(p.start + line + len(`\n`))
				}
				continue
			case p.Kind == Text:
				if text, ok := s.overwrite(p.Text); ok {
					splices = append(splices, splice{p.start, p.end, quote(text)})
				} else {
					tagAt(p.start + 1)
				}
			case p.Kind == Tools:
				done.Tools = true
				continue
			case len(p.IDs) > 0:
				ids := splice{p.start + 1, p.start + 1, tagIDs(s.Tag)}
				if s.Overwrite != nil && len(p.IDs) >= 2*saltIDs {
					for range saltIDs {
						ids.end += strings.IndexByte(body[ids.end:p.end], ',') + 1
					}
				} else {
					done.Added += saltIDs
				}
				splices = append(splices, ids)
			default:
				first, done.Media = false, done.Media || p.Kind == Image || p.Kind == Audio
				continue
			}
			done.Covered = first
			return splices, done
		}
	}
	return splices, done
}

func (s Salt) overwrite(text string) (string, bool) {
	if s.Overwrite == nil {
		return "", false
	}
	return s.Overwrite(text)
}

const saltIDs = 4

// tagIDs turns a tag into ids that are low enough for any vocabulary.
func tagIDs(tag string) (ids string) {
	const lowest = 128
	sum := sha256.Sum256([]byte(tag))
	for _, b := range sum[:saltIDs] {
		ids += strconv.Itoa(lowest+int(b)) + ","
	}
	return ids
}

// SetCacheSalt sets the field by which an engine keeps caches apart. It depends on
// any that the request had, so that tenants which shared nothing still do not.
func (d *Dialect) SetCacheSalt(body []byte, tag string) (salted []byte, ok bool) {
	if _, _, err := d.parse(view(body)); err != nil {
		return body, false
	}
	o := parseObject(view(body))
	sum := sha256.Sum256([]byte(tag + o.get(CacheSaltField).String()))
	return o.set(CacheSaltField, quote(hex.EncodeToString(sum[:16]))).bytes(), true
}
