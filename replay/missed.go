package replay

import (
	"fmt"
	"sync/atomic"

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

var missedEditWarnings = map[missedEdits]string{
	noModel:       "The model could not be set in %d of %d requests, whose bodies are neither a JSON object nor a form. They were sent unchanged.",
	noFields:      "--extra-body could not be applied to %d of %d requests, whose bodies are neither a JSON object nor a form.",
	notPinned:     "%d of %d requests could not be pinned: the trace has no output length for them, or their API has no limit to set.",
	capOverridden: "%d of %d requests could not be pinned, since --extra-body sets or removes their cap.",
	capRaised: "%d of %d requests could not be pinned, since their cap must be above their thinking budget, or at least 16 in the Responses API. " +
		"They got the lowest valid cap.",
	fewerChoices: "%d of %d requests could not be pinned, since they ask for more choices than their recorded replies had. " +
		"Each choice got the length of those that came.",
	onlyCapped: "%d of %d pinned requests got only a cap, because they have a grammar, a schema or a forced tool, or the engine cannot be told to go on. " +
		"Their replies may be shorter.",
	capIgnored:    "The engine ignored the cap of %d of %d requests: their replies are longer than was allowed, so it did other work than was asked.",
	capLowered:    "%d of %d requests got a cap a few tokens lower, to leave room for the salt in the engine's context. They do not count as pinned.",
	noRoomForSalt: "The salt could not cover %d of %d requests, whose prompts leave no room for it in the engine's context. They may have met a warm cache.",
	mediaNotSalted: "The salt could not cover %d of %d requests, which open with audio or an image and were sent no cache_salt. " +
		"They may have met a warm cache.",
	toolsNotSalted: "The salt could not cover the tools of %d of %d requests: many chat templates put tools before any message, and no cache_salt was sent. " +
		"The tools may have stayed cached; --cache reset covers them.",
	leftToCacheSalt: "In %d of %d requests only cache_salt covers the tools, audio or images that come before the first text. " +
		"Some releases and gateways ignore that field, so those may have stayed cached; --cache reset covers them.",
	noTextToSalt:    "The salt could not cover %d of %d requests, which are of an unknown API or do not open with text. They may have met a warm cache.",
	recordedHistory: "%d of %d requests were later turns sent with their recorded history, as after a tool call or a failed turn.",
	emptyReply: "%d of %d requests carry an empty reply in their history, as when a model spends its whole cap on reasoning. " +
		"Their prompts are shorter than those of a real conversation.",
	rebuiltHistory: "%d of %d requests were stateful turns sent with their rebuilt history and no previous_response_id, since the turn before them failed or was not sent.",
	otherCalls: "%d of %d requests were stateful turns whose tool outputs did not match the calls in the engine's own reply. " +
		"Spare outputs were sent as the user's words, and spare calls got empty outputs.",
	notGreedy: "%d of %d requests could not be made greedy: their API is unknown, the engine or their thinking allows no temperature, or --extra-body sets it. " +
		"Their answers may differ by chance.",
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
			warnings = append(warnings, fmt.Sprintf(missedEditWarnings[1<<i], n, sent))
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
