package identity

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"slices"

	"github.com/tokentape/tokentape/capture"
)

// A Concealer replaces values with keyed hashes, for shapes. Equal values give
// equal hashes wherever they stand. It is not safe for concurrent use.
type Concealer struct{ mac hash.Hash }

// NewConcealer returns a Concealer whose hashes depend on key.
func NewConcealer(key []byte) Concealer { return Concealer{hmac.New(sha256.New, key)} }

// Value leaves "" as it is.
func (c Concealer) Value(value string) string {
	if value == "" {
		return ""
	}
	c.mac.Reset()
	// The prefix keeps these hashes apart from those of prompts, which have the same key.
	c.mac.Write([]byte("identity\x00" + value))
	var sum [sha256.Size]byte
	return hex.EncodeToString(c.mac.Sum(sum[:0])[:hashBytes])
}

// ClientIDs returns a concealed copy.
func (c Concealer) ClientIDs(ids []capture.ClientID) []capture.ClientID {
	concealed := slices.Clone(ids)
	for i, id := range ids {
		if same := slices.IndexFunc(ids[:i], func(other capture.ClientID) bool { return other.Hash == id.Hash }); same >= 0 {
			concealed[i].Hash = concealed[same].Hash
		} else {
			concealed[i].Hash = c.Value(id.Hash)
		}
	}
	return concealed
}

// Conceal replaces all that r took from a request or its reply. A text label is
// the operator's own, and stays.
func (r *Rules) Conceal(c Concealer, x *capture.Exchange) {
	ids := &x.IDs
	for _, id := range []*string{&ids.Request, &ids.Trace, &ids.Reply, &ids.PreviousReply} {
		*id = c.Value(*id)
	}
	ids.Client = c.ClientIDs(ids.Client)
	for i, label := range x.Labels {
		if !slices.ContainsFunc(r.labels, func(l labelRule) bool { return l.name == label.Name && l.text != "" }) {
			x.Labels[i].Value = c.Value(label.Value)
		}
	}
}
