package identity

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

const (
	tree  = "0199aaaa-0000-7000-8000-000000000001"
	child = "0199bbbb-0000-7000-8000-000000000002"
	// codexMetadata and the others are what a sub-agent of Codex sends.
	codexMetadata = `{"session_id":"` + tree + `","thread_id":"` + child + `","request_kind":"turn","parent_thread_id":"` + tree + `"}`
	codexHeader   = "session-id: " + tree + "\r\nthread-id: " + child + "\r\nx-client-request-id: " + child + "\r\nx-codex-window-id: " + child + ":0\r\n" +
		"x-codex-parent-thread-id: " + tree + "\r\nx-codex-turn-metadata: " + codexMetadata + "\r\n"
)

var codexBody = fmt.Sprintf(`{"model":"m","input":"I am %[2]s", "prompt_cache_key":%[1]q,"client_metadata":`+
	`{"session_id":%[1]q,"thread_id":%[2]q,"x-codex-window-id":"%[2]s:0","x-codex-turn-metadata":%[3]q}}`, tree, child, codexMetadata)

// idsIn returns the ids of a request whose body has no Content-Encoding.
func idsIn(header []capture.Header, body []byte) capture.IDs {
	r := Request{rules: NoRules, header: header}
	dialect.Members(body, r.Member)
	return r.ids()
}

func lines(raw string) (header []capture.Header) {
	for line := range strings.Lines(raw) {
		name, value, _ := strings.Cut(line, ":")
		header = append(header, capture.Header{Name: name, Value: strings.TrimSpace(value)})
	}
	return header
}

func find(rules *Rules, header, body string) Found {
	r := rules.Begin([]byte(header))
	dialect.Members([]byte(body), r.Member)
	return r.Finish(true)
}

func TestHashIsTheStartOfSHA256(t *testing.T) {
	// The example of FIPS 180.
	if got := Hash("abc"); got != "ba7816bf8f01cfea" {
		t.Error(got)
	}
}

var clients = map[string]struct{ header, body, session, agent, parent string }{
	"Codex":                {codexHeader, codexBody, tree, child, tree},
	"Codex, body only":     {"", codexBody, tree, child, ""},
	"Codex, metadata":      {"X-Codex-Turn-Metadata: " + codexMetadata, "{}", tree, child, tree},
	"OpenCode":             {"X-Session-Id: b\r\nx-session-affinity: b\r\nX-PARENT-SESSION-ID: a\r\n", `{"prompt_cache_key":"b"}`, "", "b", "a"},
	"older OpenCode":       {"x-session-affinity: b\r\n", "{}", "", "b", ""},
	"Claude Code":          {"x-claude-code-session-id: s\r\nx-claude-code-agent-id: b\r\nx-claude-code-parent-agent-id: a\r\n", "{}", "s", "b", "a"},
	"Claude Code, body":    {"", `{"metadata":{"user_id":"{\"device_id\":\"d\",\"session_id\":\"s\"}"}}`, "s", "", ""},
	"Dynamo over OpenCode": {"x-session-id: o\r\nx-dynamo-session-id: b\r\nx-dynamo-parent-session-id: a\r\n", "{}", "", "b", "a"},
	"LiteLLM":              {"", `{"user":"s","metadata":{"session_id":"s"}}`, "s", "", ""},
	"Open WebUI":           {"X-OpenWebUI-Chat-Id: s\r\n", "{}", "s", "", ""},
	"no proof": {"x-client-request-id: r\r\nx-session-id:\r\n", `{"user":"u","prompt_cache_key":"u","metadata":{"user_id":"u"},"session_id":"s",` +
		`"messages":[{"metadata":{"session_id":"s"}}]}`, "", "", ""},
}

func TestKnownClients(t *testing.T) {
	for name, c := range clients {
		ids := find(NoRules, c.header, c.body).IDs
		for role, want := range map[capture.IDRole]string{session: c.session, agent: c.agent, parent: c.parent} {
			if want != "" {
				want = Hash(want)
			}
			if got := Of(ids.Client, role); got != want {
				t.Errorf("%s: the %s is %q, want %q", name, role, got, want)
			}
		}
		if diff := cmp.Diff(ids, idsIn(lines(c.header), []byte(c.body))); diff != "" {
			t.Errorf("%s: Read differs:\n%s", name, diff)
		}
	}
}

func TestRequestIDs(t *testing.T) {
	const trace = "4bf92f3577b34da6a3ce929d0e0e4736"
	got := find(NoRules, "X-Request-ID: r-1\r\ntraceparent: 00-"+trace+"-00f067aa0ba902b7-01\r\n", `{"previous_response_id":"resp_1"}`).IDs
	if diff := cmp.Diff(capture.IDs{Request: "r-1", Trace: trace, PreviousReply: "resp_1"}, got); diff != "" {
		t.Error(diff)
	}
	for _, header := range []string{"traceparent: 00-" + strings.Repeat("0", 32) + "-1-01", "traceparent: 00-4bf9-1-01", "x-request-id: " + strings.Repeat("r", 257)} {
		if diff := cmp.Diff(capture.IDs{}, find(NoRules, header, `{"previous_response_id":null}`).IDs); diff != "" {
			t.Error(diff)
		}
	}
}

func rulesOf(t testing.TB, labels []string, keep ...string) *Rules {
	t.Helper()
	rules, err := NewRules(labels, keep, func(string) bool { return false })
	if err != nil {
		t.Fatal(err)
	}
	return rules
}

func TestLabels(t *testing.T) {
	const header = "Authorization: Bearer abc\r\nx-tenant:  acme \r\nX-Odd: sk-0123456789abcdefghij\r\n"
	const body = `{"user":"old","messages":[{"role":"system"}],"n":2,"stream":true,"user":"a\u001b[2J\n","metadata":{"a*":"star","json":"{\"k\":\"v\"}","o":{}}}`
	for source, want := range map[string]string{
		"header:X-TENANT": "acme", "header:X-None": "", "header:X-Odd": strings.Repeat("*", 23), "text:eu:1=a": "eu:1=a", "key": "ba7816bf8f01",
		"body:user": "a [2J ", "body:n": "2", "body:stream": "true", "body:messages.0.role": "system", "body:metadata.json.k": "v",
		"body:metadata.a*": "star", "body:metadata.j*": "", "body:metadata.o": "", "body:metadata.user": "", "body:role": "", "body:n.0": "",
	} {
		var labels []capture.Label
		if want != "" {
			labels = []capture.Label{{Name: "l", Value: want}}
		}
		if got := find(rulesOf(t, []string{"l=" + source}), header, body).Labels; !slices.Equal(got, labels) {
			t.Errorf("%s gives %q, want %q", source, got, want)
		}
	}
	if got := find(rulesOf(t, []string{"l=key"}), "X-Api-Key: abc\r\n", "").Labels; len(got) != 1 || got[0].Value != "ba7816bf8f01" {
		t.Errorf("X-Api-Key gives %q", got)
	}
}

func TestLongLabelsAreCutAndStayApart(t *testing.T) {
	rules := rulesOf(t, []string{"l=body:user"})
	value := func(ending string) string {
		return find(rules, "", `{"user":"`+strings.Repeat("é", 5000)+ending+`"}`).Labels[0].Value
	}
	if a, b := value("a"), value("b"); a == b || len(a) > 128 || !utf8.ValidString(a) || !strings.HasPrefix(a, "ééé") {
		t.Errorf("got %q and %q", a, b)
	}
}

func TestTheRequestsOwnKeyIsNeverKept(t *testing.T) {
	rules := rulesOf(t, []string{"a=header:X-Caller", "b=body:user"}, "X-Caller")
	r := rules.Begin([]byte("X-Caller: is opensesame\r\nAuthorization: Bearer opensesame\r\n"))
	dialect.Members([]byte(`{"user":"opensesame"}`), r.Member)
	if found := r.Finish(false); strings.Contains(fmt.Sprint(found), "sesame") || len(found.Labels)+len(found.Header) != 3 {
		t.Errorf("found %+v", found)
	}
}

func TestBadRulesAreRefused(t *testing.T) {
	refused := func(labels, keep []string, want string) {
		t.Helper()
		_, err := NewRules(labels, keep, func(name string) bool { return name == "model" })
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "sesame") {
			t.Errorf("%q %q: got %v, want %q", labels, keep, err, want)
		}
	}
	for label, want := range map[string]string{
		"tenant": "NAME=SOURCE", "=key": "begins with a letter", "a b=key": "begins with a letter", "Model=key": "has a field", "a=X-Tenant": "source must be",
		"a=key:b": "source must be", "a=text:": "a text has", "a=text:" + strings.Repeat("x", 129): "a text has", "a=header:": "name alone",
		"a=header:X-A: sesame": "name alone", "a=body:": "not a path", "a=body:$.user": "not a path", "a=body:a[0]": "not a path",
		"a=body:api_key": "credential", "a=body:tools.0.headers.X-A": "credential", "a=body:metadata.token": "credential",
	} {
		refused([]string{label}, nil, want)
	}
	for name := range strings.FieldsSeq(`Authorization proxy-authorization COOKIE X-Api-Key api_key X-Goog-Api-Key x-api-key-2 X-Auth-Token X-Auth
		Ocp-Apim-Subscription-Key X-Amz-Security-Token X-OpenWebUI-User-Jwt Cf-Access-Client-Secret X-Goog-Iap-Jwt-Assertion X-Auth-Code X-Amzn-Oidc-Data`) {
		refused([]string{"a=header:" + name}, nil, "credential")
		refused(nil, []string{name}, "credential")
	}
	refused([]string{"a=key", "A=key"}, nil, "twice")
	refused(nil, []string{"Content-Length"}, "one connection")
	refused(nil, make([]string, 17), "at most 16")
	rulesOf(t, []string{"a=header:Host", "b=body:max_tokens"}, "X-Tenant", "User-Agent", "X-Country-Code", "X-Auth-Request-User", "X-Api-Key-Id", "X-Max-Tokens")
}

var uuid = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}`)

// A replay has the body of a full capture, or filler, and none of the headers.
func TestRefreshedRequestsHaveTheSameStructure(t *testing.T) {
	for name, c := range clients {
		recorded := idsIn(lines(c.header), []byte(c.body)).Client
		for _, body := range []string{`{"model":"m",` + strings.Replace(c.body[1:], "}", `"a":1}`, strings.Count(" "+c.body, " {}")), `{"model":"m"}`} {
			header, edited := Refresh(recorded, "salt", nil, []byte(body))
			sent := idsIn(header, edited).Client
			if body == `{"model":"m"}` && name == "no proof" && string(edited) != body || len(sent) != len(recorded) || !json.Valid(edited) {
				t.Fatalf("%s: sent %v and %s", name, header, edited)
			}
			for i, id := range sent {
				want := recorded[i]
				if want.Hash = Hash(freshID("salt", want.Hash)); id != want {
					t.Errorf("%s: sent %v, want %v", name, id, want)
				}
			}
		}
	}
}

func TestRefreshFollowsIDsIntoOtherPlacesButNotThePrompt(t *testing.T) {
	header := lines("X-Codex-Turn-Metadata: " + codexMetadata + "\r\nX-Route: to/" + child)
	before := slices.Clone(header)
	got, body := Refresh(idsIn(lines(codexHeader), []byte(codexBody)).Client, "salt", header, []byte(codexBody))
	newTree, newChild := capture.HeaderValue(got, "session-id"), capture.HeaderValue(got, "thread-id")
	if !uuid.MatchString(newTree) || !uuid.MatchString(newChild) || newTree == newChild || !slices.Equal(header, before) {
		t.Fatalf("got %v", got)
	}
	fresh := strings.NewReplacer("I am "+child, "I am "+child, tree, newTree, child, newChild).Replace
	if string(body) != fresh(codexBody) {
		t.Errorf("the body is %s", body)
	}
	for _, h := range slices.Concat(header, lines(codexHeader)) {
		if value := capture.HeaderValue(got, h.Name); value != fresh(h.Value) {
			t.Errorf("%s is %s", h.Name, value)
		}
	}
}

func TestRefreshLeavesWhatOnlyResemblesAShortID(t *testing.T) {
	const body = `{"metadata":{"session_id":"1","n":11},"user":"u1"}`
	_, got := Refresh(idsIn(nil, []byte(body)).Client, "salt", nil, []byte(body))
	if uuid.ReplaceAllString(string(got), "1") != body || string(got) == body {
		t.Errorf("got %s", got)
	}
}

func TestRefreshTakesOnlySafePlacesFromATrace(t *testing.T) {
	var ids []capture.ClientID
	for _, place := range []string{"header:x-own", "header:a\r\nb", "header:host", "header:authorization", "header:", "body:messages", "", "x"} {
		ids = append(ids, capture.ClientID{Role: session, Place: place, Hash: "h"})
	}
	if header, body := Refresh(ids, "salt", nil, []byte(`{"a":1}`)); len(header) != 1 || header[0].Name != "x-own" || string(body) != `{"a":1}` {
		t.Errorf("got %q and %s", header, body)
	}
}

func FuzzRequest(f *testing.F) {
	for _, c := range clients {
		f.Add(c.header, c.body)
	}
	f.Add("session-id: a", `{"metadata":[1],"user":"a","client_metadata":"x"}`)
	rules := rulesOf(f, []string{"a=body:metadata.user_id.session_id", "b=header:session-id", "c=key"}, "thread-id")
	everywhere := make([]capture.ClientID, len(places))
	for i, p := range places {
		everywhere[i] = capture.ClientID{Place: p.name, Hash: string(p.role)}
	}
	f.Fuzz(func(t *testing.T, header, body string) {
		found := find(rules, header, body)
		for _, l := range found.Labels {
			if len(l.Value) > maxLabelValue || !utf8.ValidString(l.Value) {
				t.Errorf("the label is %q", l.Value)
			}
		}
		for _, ids := range [][]capture.ClientID{found.IDs.Client, everywhere} {
			if _, edited := Refresh(ids, "salt", found.Header, []byte(body)); json.Valid([]byte(body)) && !json.Valid(edited) {
				t.Errorf("edited to %s", edited)
			}
		}
	})
}
