package replay

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

func newSalt() string { return fmt.Sprintf("%012x", rand.Uint64()>>16) }

// greedySalt must stay the same from release to release, as other tags get other answers.
const greedySalt = "greedy"

const sharedSaltWarning = "Greedy runs share their salts, so the engine's cache may hold these prompts from an earlier one. --cache reset makes each run cold."

// saltDraft keeps a request from what earlier runs and loops left in the cache.
func (a *activeRun) saltDraft(d *draft) {
	h := fnv.New64a()
	// A warm-up has no number, and keeps a salt of its own.
	if a.Greedy && a.number > 0 {
		fmt.Fprint(h, d.loop, greedySalt)
	} else {
		fmt.Fprint(h, d.loop, a.salt)
	}
	// Tokenizers cut digits singly or in threes, so nine of them make the same
	// number of tokens whatever they are.
	salt := dialect.Salt{Tag: fmt.Sprintf("%09d ", h.Sum64()%1e9)}

	hasField := false
	if d.api.TakesCacheSalt(d.support) {
		if d.body, hasField = d.api.SetCacheSalt(d.body, salt.Tag); hasField && a.described.HonoursCacheSalt(d.api) {
			return
		}
	}
	if d.Body.IsFiller() {
		salt.Overwrite = func(text string) (string, bool) { return a.filler.Overwrite(text, h.Sum64()) }
	}
	tagged, done := d.api.Salt(d.body, salt)
	switch {
	case !a.fitTag(d, tagged, done.Added):
		d.missed |= noRoomForSalt
	case hasField && (done.Tools || !done.Covered):
		d.missed |= leftToCacheSalt
	case done.Media:
		d.missed |= mediaNotSalted
	case !done.Covered:
		d.missed |= noTextToSalt
	case done.Tools:
		d.missed |= toolsNotSalted
	}
}

// fitTag makes tagged the draft's body, with a lower cap if the tokens that the tag
// added would take it over the engine's context. It fails if no cap is low enough.
func (a *activeRun) fitTag(d *draft, tagged []byte, added int) bool {
	limit := 0
	if added > 0 && d.Input.Tokens > 0 {
		limit = a.described.Context(d.api.Model(d.contentType, d.body))
	}
	// A prompt that is too long anyway fails as it would have.
	if room := limit - d.Input.Tokens; limit > 0 && room >= 0 {
		r, _ := d.api.ReadRequest(d.contentType, d.body)
		needed := r.Cap
		if d.api.Generates() {
			needed = max(needed, 1)
		}
		if needed <= room && needed > room-added {
			var ok bool
			if tagged, ok = d.api.LowerCap(tagged, room-added, a.kind); !ok {
				return false
			}
			d.pinned, d.missed = capture.Count{}, d.missed&^onlyCapped|capLowered
		}
	}
	d.body = tagged
	return true
}
