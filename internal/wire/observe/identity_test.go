package observe

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/identity"
)

// identified is a turn of the Responses API with every kind of identity. All that
// is the client's or the engine's has "zebra" in it.
func identified(t testing.TB, o Options, previous, own string, promptSize int) script {
	var err error
	o.Identity, err = identity.NewRules([]string{"tenant=header:X-Tenant", "who=body:user", "zone=text:eu-1"}, []string{"x-tenant", "Accept"}, func(string) bool { return false })
	if err != nil {
		t.Fatal(err)
	}
	return script{
		options: o, header: jsonType + "X-Request-ID: zebra-r\r\n",
		request: Request{Target: "/v1/responses", Header: []byte("Accept: */*\r\nX-Tenant: zebra-t\r\nX-Session-Id: zebra-s\r\n")},
		body: `{"input":[{"role":"user","user":"inner","content":"` + strings.Repeat(`a \"user\": `, promptSize/12) + `"}],"user" : "zebra-u",` +
			`"previous_response_id":"` + previous + `","tools":[{"type":"function","previous_response_id":"inner"}],"prompt_cache_key":"zebra-s"}`,
		reads: paced(`{"id":"` + own + `","status":"completed","output":[]}`),
	}
}

func TestIdentityOfAFullExchange(t *testing.T) {
	hash := identity.Hash("zebra-s")
	want := capture.Exchange{
		Labels: []capture.Label{{Name: "tenant", Value: "zebra-t"}, {Name: "who", Value: "zebra-u"}, {Name: "zone", Value: "eu-1"}},
		IDs: capture.IDs{Request: "zebra-r", Reply: "zebra-2", PreviousReply: "zebra-1", Client: []capture.ClientID{
			{Role: capture.AgentID, Place: "header:x-session-id", Hash: hash}, {Role: capture.AgentID, Place: "body:prompt_cache_key", Hash: hash},
		}},
		Request: capture.Request{Header: []capture.Header{{Name: "Accept", Value: "*/*"}, {Name: "X-Tenant", Value: "zebra-t"}}},
	}
	for _, o := range []Options{{}, {KeepCredentials: true}} {
		for _, size := range []int{100, 400_000} {
			x := identified(t, o, "zebra-1", "zebra-2", size).run(t)
			if diff := cmp.Diff(want, capture.Exchange{Labels: x.Labels, IDs: x.IDs, Request: capture.Request{Header: x.Request.Header}}); diff != "" {
				t.Errorf("%d bytes, %+v:\n%s", size, o, diff)
			}
		}
	}
}

func TestIdentityOfACompressedRequestWithItsOwnID(t *testing.T) {
	s := identified(t, Options{}, "zebra-1", "zebra-2", 100)
	var packed bytes.Buffer
	z := gzip.NewWriter(&packed)
	_, _ = z.Write([]byte(s.body))
	z.Close()
	s.body, s.request.Header = packed.String(), []byte("Content-Encoding: gzip\r\nX-Request-Id: own\r\n")
	if x := s.run(t); x.IDs.PreviousReply != "zebra-1" || x.IDs.Request != "own" {
		t.Errorf("got %+v", x.IDs)
	}
}

func TestLabelFromAForm(t *testing.T) {
	s := identified(t, Options{}, "", "", 0)
	s.request = Request{Target: "/v1/audio/transcriptions", Header: []byte("Content-Type: multipart/form-data; boundary=b\r\n")}
	s.body = "--b\r\nContent-Disposition: form-data; name=\"user\"\r\n\r\nann\r\n--b--\r\n"
	if x := s.run(t); x.Labels[0] != (capture.Label{Name: "who", Value: "ann"}) {
		t.Errorf("got %+v", x.Labels)
	}
}

func TestShapesHoldKeyedHashesThatStillMatch(t *testing.T) {
	o := Options{ShapeKey: []byte("key")}
	// The second is large, so its shape is taken before its reply.
	first, second := identified(t, o, "", "zebra-1", 100).run(t), identified(t, o, "zebra-1", "zebra-2", 400_000).run(t)
	other := identified(t, Options{ShapeKey: []byte("other")}, "", "zebra-1", 100).run(t)
	if stored := fmt.Sprintf("%+v %+v", first, second); strings.Contains(stored, "zebra") || strings.Contains(stored, identity.Hash("zebra-s")) {
		t.Errorf("stored %+v %+v %+v", second.Labels, second.IDs, second.Request.Header)
	}
	if first.IDs.PreviousReply != "" || first.IDs.Reply == "" || second.IDs.PreviousReply != first.IDs.Reply || second.IDs.Reply == first.IDs.Reply {
		t.Errorf("got %+v and %+v", first.IDs, second.IDs)
	}
	shared := func(x *capture.Exchange) []string {
		return []string{x.Labels[0].Value, x.Labels[1].Value, x.IDs.Request, x.IDs.Client[0].Hash, x.IDs.Client[1].Hash, x.Request.Header[0].Value}
	}
	for i, hash := range shared(first) {
		if hash != shared(second)[i] || hash == shared(other)[i] {
			t.Errorf("value %d is %q, then %q, and %q with another key", i, hash, shared(second)[i], shared(other)[i])
		}
	}
	if first.Labels[2].Value != "eu-1" || len(first.Request.Header) != 1 {
		t.Errorf("got %+v and %+v", first.Labels, first.Request.Header)
	}
}
