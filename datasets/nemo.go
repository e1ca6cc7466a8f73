package datasets

import (
	"time"

	"github.com/tokentape/tokentape/internal/skip"
)

// nemoKind is a manifest of NVIDIA NeMo.
var nemoKind = &kind{
	name:   "nemo",
	speech: true,
	is:     func(r *row) bool { return r.has("audio_filepath") },
	read:   readNeMo,
}

// nemoSlack allows for a manifest's rounding and an encoder's padding.
const nemoSlack = 500 * time.Millisecond

func readNeMo(dec *rowDecoder, r *row, s *Sample) error {
	if err := clipIn("audio_filepath")(dec, r, s); err != nil {
		return err
	}
	// Clips are sent as they are, so the transcript of a part would be scored
	// against the sound of the whole.
	offset, _ := r.time("offset", time.Second)
	stated, _ := r.time("duration", time.Second)
	if offset > 0 || r.has("offset") && stated > 0 && stated+nemoSlack < s.Audio.Duration {
		return skip.For("part of a longer recording")
	}
	return nil
}
