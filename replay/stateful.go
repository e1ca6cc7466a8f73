package replay

import (
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
	"github.com/tokentape/tokentape/internal/load"
)

// A storedReply is a live reply that a stateful turn can name.
type storedReply struct {
	// Reply has only its ID and Items. The ID is empty if the engine stored nothing.
	dialect.Reply
	// upstream is the replica that holds it.
	upstream string
}

func storedReplyOf(x *capture.Exchange, r dialect.Reply) storedReply {
	if x.Outcome != capture.OK || !r.HasText {
		return storedReply{}
	}
	return storedReply{dialect.Reply{ID: r.ID, Items: r.Items}, x.Upstream}
}

// mayBeContinued reports whether a stateful turn may need an entry's reply.
func (r *replayer) mayBeContinued(e entry) bool {
	return e.Followers > 0 && (*load.Trace)(r.trace).Stateful() && dialect.ByPath(e.Target) == dialect.Responses
}

// continueStored takes the history off a stateful turn and names its parent's live
// reply instead. It comes after all other edits, which thus treat both forms alike.
func (d *draft) continueStored(parent *turn) {
	if !d.Stateful || d.storesNothing {
		return
	}
	if parent == nil || parent.stored.ID == "" {
		d.missed |= rebuiltHistory
		return
	}
	body, adapted, err := dialect.Continue(d.body, d.OwnItems, parent.stored.Reply)
	if err != nil {
		d.missed |= rebuiltHistory
		return
	}
	d.body, d.upstream = body, parent.stored.upstream
	if d.missed &^= recordedHistory | emptyReply; adapted {
		d.missed |= otherCalls
	}
}

// storingTrial is the key under which a Trial keeps what tryStoring found.
var storingTrial = new(dialect.Dialect)

// tryStoring finds whether the engine continues a reply of its own. vLLM refuses to by
// default, and llama.cpp always, while others pass over the field and answer a prompt
// that is far too short.
func (t *trial) tryStoring(ctx context.Context, without []string) finding {
	send := func(padding int, previous string) *capture.Exchange {
		one := *t
		one.padding, one.request.Model = strings.Repeat(" Take your time.", padding), t.model()
		if previous != "" {
			one.request.Fields = append([]dialect.Field{{Name: dialect.PreviousReplyField, Value: fmt.Appendf(nil, "%q", previous)}}, t.request.Fields...)
		}
		return one.send(ctx, without, false)
	}
	first := send(16, "")
	if first == nil || first.Outcome != capture.OK {
		return finding{notStored: "failed a trial request and may not store its replies"}
	}
	if first.IDs.Reply == "" {
		return finding{settled: true, notStored: "gives its replies no id"}
	}
	second := send(0, first.IDs.Reply)
	switch {
	case !accepted(second):
		return finding{
			settled:   second != nil && (invalid(second) || second.Reply.Status == http.StatusNotFound),
			notStored: "refuses the id of its own reply as previous_response_id (vLLM stores replies only with VLLM_ENABLE_RESPONSES_API_STORE=1)",
		}
	case second.Usage.Input.Tokens < first.Usage.Input.Tokens && accepted(send(0, "resp_"+newSalt())):
		return finding{settled: true, notStored: "ignores previous_response_id"}
	}
	return finding{settled: true}
}
