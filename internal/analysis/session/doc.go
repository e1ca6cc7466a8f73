// Package session finds which exchanges of a capture belong together, and which
// waited for which.
//
// A [Linker] reads the exchanges once, in order of start, and for each asks in turn:
//
//  1. Who sent it (sender.go)? A label, a replay's stored name or the client's ids may
//     settle its session.
//  2. Which turn does it follow (turn.go)? That is the failed try that it repeats, the
//     reply that previous_response_id names, or the exchange whose messages and reply it
//     begins with. Histories are compared by hash (body.go), without reasoning,
//     cache_control and the space around a reply. A shared system prompt or few-shot
//     examples match nothing, since they are no recorded reply.
//  3. Which reply spawned it (spawn.go)? That is the one with a tool call whose argument
//     its prompt quotes, by the rules of package quote.
//  4. If no text ties it to another, which request of its agent ended last (goByTime)?
//     A sub-agent that names its parent follows that agent's latest tool call.
//  5. Which sub-agents did it wait for (join.go)? Those whose final text it is the first
//     to quote, and those that ended without text or while their parent sent nothing.
//
// Users who send the same task at once are told apart by their ids, then by the ids and
// arguments of their tool calls, their labels and their trace ids. Failing all that, each
// reply gets one next turn and each call one sub-agent, so the number of sessions is right
// even if two are crossed.
//
// A [Namer] does only the first step, and [ByTimes] links requests that have no bodies.
package session
