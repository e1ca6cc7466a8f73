package replay

import (
	"fmt"
	"sync/atomic"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
)

// missedEdits is a set of the ways in which a request fell short of what was asked.
type missedEdits uint32

const (
	noModel missedEdits = 1 << iota
	noFields
	notPinned
	capOverridden
	capRaised
	fewerChoices
	onlyCapped
	capIgnored
	capLowered
	noRoomForSalt
	mediaNotSalted
	toolsNotSalted
	leftToCacheSalt
	noTextToSalt
	recordedHistory
	emptyReply
	rebuiltHistory
	otherCalls
	notGreedy
)

// missedEditWarnings take the text of ofSent.
var missedEditWarnings = map[missedEdits]string{
	noModel:       "The model could not be set in %s: a body that is neither a JSON object nor a form is sent unchanged.",
	noFields:      "--extra-body could not be applied to %s: it needs a body that is a JSON object or a form.",
	notPinned:     "%s could not be pinned: the trace has no output length, or the API has no limit to set.",
	capOverridden: "%s could not be pinned, since --extra-body sets or removes the cap.",
	capRaised:     "%s could not be pinned, and got the lowest valid cap: one above the thinking budget, or 16 in the Responses API.",
	fewerChoices: "%s could not be pinned, since the recorded reply had fewer choices than were asked for. " +
		"Each choice got the length of those that came.",
	onlyCapped: "%s got only a cap, because of a grammar, a schema or a forced tool, or because the engine cannot be told to go on. " +
		"Such replies may be shorter than the recorded ones.",
	capIgnored:     "The engine ignored the cap of %s and wrote more than was allowed, so it did other work than was asked.",
	capLowered:     "%s got a cap a few tokens lower, to leave room for the salt in the engine's context. That does not count as pinned.",
	noRoomForSalt:  "The salt could not cover %s, for lack of room in the engine's context. The cache may have been warm; --cache reset empties it.",
	mediaNotSalted: "The salt could not cover %s: audio or an image came first, and no cache_salt was sent. The cache may have been warm; --cache reset empties it.",
	toolsNotSalted: "The salt could not cover the tools of %s: many chat templates put tools before any message, and no cache_salt was sent. " +
		"The tools may have stayed cached; --cache reset covers them.",
	leftToCacheSalt: "In %s only cache_salt covers the tools, audio or images that come before the first text. " +
		"Some releases and gateways ignore that field, so those may have stayed cached; --cache reset covers them.",
	noTextToSalt:    "The salt could not cover %s: it needs a known API and a prompt that opens with text. The cache may have been warm; --cache reset empties it.",
	recordedHistory: "%s carried the recorded history in place of this engine's replies, as after a tool call or a failed turn.",
	emptyReply: "%s carried a history with an empty reply, as when a model spends its whole cap on reasoning. " +
		"Such prompts are shorter than those of a real conversation.",
	rebuiltHistory: "%s carried a rebuilt history in place of previous_response_id, since the turn before failed or was not sent.",
	otherCalls: "%s had tool outputs that did not match the calls in the engine's own stored reply. " +
		"Spare outputs were sent as the user's words, and spare calls got empty outputs.",
	notGreedy: "%s could not be made greedy: the API is unknown, the engine or a request's thinking allows no temperature, or --extra-body sets it. " +
		"Such answers may differ by chance.",
}

// ofSent words a count for a warning of a run. A report finds these words, and adds up
// the runs and shards whose warnings are otherwise equal, so the rest of the sentence
// must suit any count.
func ofSent(n int64, sent int) string {
	return fmt.Sprintf("%d of %s", n, english.Plural(sent, "request", ""))
}

// missedEditCounts counts the requests for each bit of missedEdits.
type missedEditCounts [32]atomic.Int64

func (c *missedEditCounts) add(set missedEdits) {
	for i := range c {
		if set&(1<<i) != 0 {
			c[i].Add(1)
		}
	}
}

func (c *missedEditCounts) warnings(sent int) (warnings []string) {
	for i := range c {
		if n := c[i].Load(); n > 0 {
			warnings = append(warnings, fmt.Sprintf(missedEditWarnings[1<<i], ofSent(n, sent)))
		}
	}
	return warnings
}

// overranCap reports whether the engine's own count of a reply is above its request's cap.
func overranCap(x *capture.Exchange) bool {
	if x.Outcome != capture.OK || x.Usage.Output.Source != capture.FromEngine {
		return false
	}
	r := content.RequestOf(x)
	return r.Dialect.Overran(r.ContentType, r.Body, x.Usage.Output.Tokens)
}
