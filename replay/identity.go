package replay

import (
	"strconv"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/identity"
)

// refreshIDs gives a draft fresh ids of its session and agents, and returns its
// header. They are equal where the trace's hashes are, on every shard, and new
// in each run and loop: a sticky router must not know them from before.
func (a *activeRun) refreshIDs(d *draft) []capture.Header {
	header := d.Header
	if len(d.ClientIDs) == 0 {
		return header
	}
	if identity.InBody(d.ClientIDs) {
		if plain := content.Open(nil, header, d.body); plain.Err == nil {
			d.body, header = plain.Body, content.PlainHeader(header)
		}
	}
	header, d.body = identity.Refresh(d.ClientIDs, a.salt+"/"+strconv.Itoa(d.loop), header, d.body)
	return header
}
