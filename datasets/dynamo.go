package datasets

import (
	"cmp"
	"strings"
	"time"
)

// dynamoKind is the request traces of NVIDIA's Dynamo. A row is written when its
// request ends, so they are not in order of time.
var dynamoKind = &kind{
	name:  "dynamo",
	timed: true,
	is: func(r *row) bool {
		record := dynamoRecord(r)
		return strings.HasPrefix(record.get("schema").label(), "dynamo.") && record.has("event_type")
	},
	readMany: func(_ *rowDecoder, r *row, add addSample) error {
		record := dynamoRecord(r)
		// The other events are of tools, whose time is in the gaps, and copies of payloads.
		if record.get("event_type").label() == "request_end" {
			add(func(s *Sample) error { return readDynamo(record, s) })
		}
		return record.need("event_type")
	},
}

// dynamoRecord takes a record out of the {"timestamp", "event"} that Dynamo's
// recorder puts round it.
func dynamoRecord(r *row) value {
	if r.has("event") {
		return r.get("event")
	}
	return r.value
}

func readDynamo(record value, s *Sample) error {
	request, agent := record.get("request"), record.get("agent_context")
	replay := request.get("replay")
	var errs [7]error
	var ended, received time.Duration
	var blockSize, counted int
	ended, errs[0] = record.anyTime("event_time_unix_ms", time.Millisecond)
	received, errs[1] = request.anyTime("request_received_ms", time.Millisecond)
	s.Duration, errs[2] = request.anyTime("total_time_ms", time.Millisecond)
	s.InputTokens, errs[3] = replay.anyCount("input_length")
	counted, errs[4] = request.anyCount("input_tokens")
	s.OutputTokens, errs[5] = request.anyCount("output_tokens")
	blockSize, errs[6] = replay.anyCount("trace_block_size")
	s.InputTokens = cmp.Or(s.InputTokens, counted)
	if err := cmp.Or(cmp.Or(errs[:]...), record.need("request"), checkLengths(s)); err != nil {
		return err
	}
	if s.At = received; request.get("request_received_ms").isEmpty() {
		if record.get("event_time_unix_ms").isEmpty() {
			return request.lacks("request_received_ms")
		}
		s.At = ended - s.Duration
	}
	s.Duration, s.Model = cmp.Or(s.Duration, max(0, ended-s.At)), request.get("model").label()
	// Earlier releases of Dynamo called a thread a trajectory.
	if agent.has("trajectory_id") {
		s.Session, s.ParentSession = hashed(agent.get("trajectory_id")), hashed(agent.get("parent_trajectory_id"))
	} else {
		s.Session, s.ParentSession = hashed(agent.get("session_id")), hashed(agent.get("parent_session_id"))
	}
	return hashIDs(replay.get("input_sequence_hashes"), blockSize, s)
}
