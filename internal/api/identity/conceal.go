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

// Conceal replaces the ids and labels of x. Those that textLabels names are the
// operator's own, and stay.
func (c Concealer) Conceal(x *capture.Exchange, textLabels []string) {
	ids := &x.IDs
	for _, id := range []*string{&x.Session, &ids.Request, &ids.Trace, &ids.Reply, &ids.PreviousReply} {
		*id = c.Value(*id)
	}
	ids.Client = c.ClientIDs(ids.Client)
	c.ConcealLabels(x.Labels, textLabels)
}

// ConcealLabels replaces the values in place, but for those that textLabels names.
func (c Concealer) ConcealLabels(labels []capture.Label, textLabels []string) {
	for i, label := range labels {
		if !slices.Contains(textLabels, label.Name) {
			labels[i].Value = c.Value(label.Value)
		}
	}
}
