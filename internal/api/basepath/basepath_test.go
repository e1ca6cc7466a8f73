package basepath

import "testing"

func TestJoin(t *testing.T) {
	const chat = "/chat/completions"
	for _, c := range [][3]string{
		{"", "/v1" + chat, "/v1" + chat},
		{"/", "/api/v3" + chat, "/api/v3" + chat},
		{"/v1/", "/v1" + chat, "/v1" + chat},
		{"/team", "/v1" + chat, "/team/v1" + chat},
		{"/team/v1", "/v1" + chat + "?a=1", "/team/v1" + chat + "?a=1"},
		{"/vision", "/v1" + chat, "/vision/v1" + chat},

		// The base URL's version takes the place of the target's.
		{"/api/v3", "/v1" + chat + "?a=1", "/api/v3" + chat + "?a=1"},
		{"/v1beta/openai/", "/v1" + chat, "/v1beta/openai" + chat},
		{"/v1/openai", "/v1/embeddings", "/v1/openai/embeddings"},
		{"/api/paas/v4", "/v1/models", "/api/paas/v4/models"},
		{"/v3", "/v1/rerank", "/v3/rerank"},
		{"/v1", "/api/v3" + chat, "/v1" + chat},
		{"/v1", "/v1beta/openai" + chat, "/v1" + chat},
		{"/api/v3", "/api/v1" + chat, "/api/v3" + chat},
		{"/api/v3", chat, "/api/v3" + chat},
		{"/api/v3", "/bots" + chat, "/api/v3/bots" + chat},
		{"/v1", chat, "/v1" + chat},
		{"/llama/v2/v1", "/v1" + chat, "/llama/v2/v1" + chat},

		// A recorded prefix is sent once.
		{"/api/v3", "/api/v3" + chat, "/api/v3" + chat},
		{"/api/v3", "/v3" + chat, "/api/v3" + chat},
		{"/openai/v1", "/openai/v1" + chat, "/openai/v1" + chat},
		{"/openai", "/openai/v1" + chat, "/openai/v1" + chat},
		{"/team/v1", "/team/generate", "/team/generate"},
		{"/open", "/openai/v1" + chat, "/open/openai/v1" + chat},

		// Other APIs keep their routes.
		{"/v1", "/v2/rerank", "/v2/rerank"},
		{"/v1", "/api/chat", "/api/chat"},
		{"/v1", "/completions", "/completions"},
		{"/v1", "/llama/v1" + chat, "/llama/v1" + chat},
		{"/team/v1", "/v1/messages", "/team/v1/messages"},
		{"/team/v2", "/v1/messages", "/team/v2/v1/messages"},
	} {
		if prefix, rest := Parse(c[0]).Join(c[1]); prefix+rest != c[2] {
			t.Errorf("%s under %q is %s, want %s", c[1], c[0], prefix+rest, c[2])
		}
	}
}

// A sender sets aside room for the request line before it knows the upstream.
func FuzzJoinNeedsNoMoreRoomThanBoth(f *testing.F) {
	f.Add("/api/v3", "/v1/chat/completions?x")
	f.Fuzz(func(t *testing.T, path, target string) {
		room, _ := Parse(path).Join("")
		if prefix, rest := Parse(path).Join(target); len(prefix+rest) > len(room+target) {
			t.Errorf("got %q", prefix+rest)
		}
	})
}
