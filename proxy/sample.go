package proxy

import (
	"cmp"
	"math"
	"math/rand/v2"
	"strconv"
	"sync"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/api/identity"
	"github.com/tokentape/tokentape/internal/recent"
)

// rememberedIDs is how many sub-agents and replies a sampler remembers at least.
const rememberedIDs = 1 << 16

// A sampler picks the exchanges to store. It keeps or leaves a session by the hash
// of its id, so every proxy picks the same ones, and a larger share includes a smaller.
type sampler struct {
	share float64

	mu sync.Mutex
	// decided has what the ids of a request do not tell: the fate of a sub-agent, for
	// its own children, and that of a stored reply, for the turn that continues it.
	decided recent.Map[string, bool]
}

func newSampler(share float64) *sampler {
	return &sampler{share: share, decided: recent.Map[string, bool]{Limit: rememberedIDs}}
}

func (s *sampler) draw() bool { return s.share == 1 || rand.Float64() < s.share }

// keeps takes an exchange whose ids are those of a full capture.
func (s *sampler) keeps(x *capture.Exchange) bool {
	if s.share == 1 {
		return true
	}
	ids := x.IDs.Client
	agent, parent := identity.Of(ids, capture.AgentID), identity.Of(ids, capture.ParentID)
	if session := identity.Of(ids, capture.SessionID); session != "" || parent == "" && agent != "" {
		return s.picks(cmp.Or(session, agent))
	}
	from, own := parent, agent
	if parent == "" {
		if x.Dialect != dialect.Responses.Name() {
			return s.draw()
		}
		from, own = identity.Hash(x.IDs.PreviousReply), x.IDs.Reply
		if own != "" {
			own = identity.Hash(own)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	kept, known := s.decided.Get(from)
	switch {
	case known:
	case parent != "":
		kept = s.picks(parent)
	default:
		kept = s.draw()
	}
	if own != "" {
		s.decided.Put(own, kept)
	}
	return kept
}

func (s *sampler) picks(hash string) bool {
	n, _ := strconv.ParseUint(hash, 16, 64) // identity.Hash is 16 digits
	return float64(n) < s.share*math.MaxUint64
}
