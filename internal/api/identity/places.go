package identity

import (
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// A place is where a known client puts an id. Its holder is the value of a header,
// or else a string in the body: a top-level member, or a member inside that.
type place struct {
	role                  capture.IDRole
	header, member, inner string

	// The id is all of its holder, unless that is JSON with the id under key, or
	// text in which a colon follows the id. suffix is what a fresh holder has from there.
	key, suffix string
	// echo says that the place holds anything at all. It counts only where it
	// repeats an id from another place, whose role it takes.
	echo bool

	// name is capture.ClientID's Place.
	name string
}

const (
	session = capture.SessionID
	agent   = capture.AgentID
	parent  = capture.ParentID
)

// places has the best evidence for each role first, and the echoes last.
var places = named([]place{
	// Dynamo
	{role: agent, header: "x-dynamo-session-id"},
	{role: parent, header: "x-dynamo-parent-session-id"},
	// Claude Code
	{role: session, header: "x-claude-code-session-id"},
	{role: agent, header: "x-claude-code-agent-id"},
	{role: parent, header: "x-claude-code-parent-agent-id"},
	{role: session, member: "metadata", inner: "user_id", key: "session_id"},
	// Codex
	{role: session, header: "session-id"},
	{role: session, header: "session_id"},
	{role: agent, header: "thread-id"},
	{role: parent, header: "x-codex-parent-thread-id"},
	{role: session, header: "x-codex-turn-metadata", key: "session_id"},
	{role: agent, header: "x-codex-turn-metadata", key: "thread_id"},
	{role: parent, header: "x-codex-turn-metadata", key: "parent_thread_id"},
	{role: session, member: "client_metadata", inner: "session_id"},
	{role: agent, member: "client_metadata", inner: "thread_id"},
	{role: parent, member: "client_metadata", inner: "x-codex-parent-thread-id"},
	// OpenCode, which calls each agent a session
	{role: agent, header: "x-session-id"},
	{role: agent, header: "x-opencode-session-id"},
	{role: agent, header: "x-opencode-session"},
	{role: agent, header: "x-session-affinity"},
	{role: parent, header: "x-parent-session-id"},
	{role: parent, header: "x-opencode-parent-session-id"},
	// LiteLLM's clients
	{role: session, header: "x-litellm-session-id"},
	{role: session, member: "metadata", inner: "session_id"},
	{role: session, header: "x-litellm-trace-id"},
	// Open WebUI
	{role: session, header: "x-openwebui-chat-id"},

	{echo: true, header: "x-client-request-id"},
	{echo: true, header: "x-codex-window-id", suffix: ":0"},
	{echo: true, member: "prompt_cache_key"},
	{echo: true, member: "user"},
	{echo: true, member: "safety_identifier"},
})

func named(places []place) []place {
	for i := range places {
		p := &places[i]
		if p.name = "body:" + p.member; p.header != "" {
			p.name = "header:" + p.header
		}
		for _, step := range []string{p.inner, p.key} {
			if step != "" {
				p.name += "." + step
			}
		}
	}
	return places
}

// holderIn takes the value of the place's top-level member.
func (p *place) holderIn(member gjson.Result) string {
	if p.inner == "" {
		return member.Str
	}
	if !member.IsObject() {
		return ""
	}
	return dialect.StringMember(member.Raw, p.inner)
}

func (p *place) idIn(holder string) string {
	switch {
	case p.key != "":
		if !strings.HasPrefix(holder, "{") {
			return ""
		}
		return dialect.StringMember(holder, p.key)
	case p.suffix != "":
		holder, _, _ = strings.Cut(holder, ":")
	}
	return holder
}
