package engine

import (
	"net/http"
	"slices"
	"testing"

	"github.com/tokentape/tokentape/internal/api/dialect"
)

func TestLiteLLMIsNotTakenForOpenAI(t *testing.T) {
	for list, want := range map[string]dialect.Engine{
		`{"id":"a","created":1677610602,"owned_by":"openai"},{"id":"b","created":1677610602,"owned_by":"openai"}`: dialect.UnknownEngine,
		`{"id":"a","created":1677610602,"owned_by":"openai"},{"id":"b","created":1715367049,"owned_by":"system"}`: dialect.OpenAIEngine,
	} {
		if got := answering(t, map[string]string{"/v1/models": `{"data":[` + list + `]}`}).Describe(t.Context()).Kind; got != want {
			t.Errorf("%s: got %q, want %q", list, got, want)
		}
	}
}

func TestVLLMsReleaseDecidesWhatItHonours(t *testing.T) {
	for version, want := range map[string][2]bool{"0.8.5": {false, true}, "0.10.2": {true, true}, "0.23.0": {true, false}} {
		d := answering(t, map[string]string{
			"/v1/models": `{"data":[{"id":"m","owned_by":"vllm","max_model_len":4096},{"id":"lora","max_model_len":null}]}`,
			"/version":   `{"version":"` + version + `"}`,
		}).Describe(t.Context())
		got := [2]bool{d.HonoursCacheSalt(dialect.Chat), d.IgnoresIgnoreEOS(dialect.Responses)}
		if got != want || d.HonoursCacheSalt(dialect.Messages) || d.Context("lora") != 4096 {
			t.Errorf("%s: got %v and a context of %d, want %v", version, got, d.Context("lora"), want)
		}
	}
}

func TestResetEmptiesVLLMsMediaCachesWhereItHasThem(t *testing.T) {
	for status, fails := range map[int]bool{http.StatusOK: false, http.StatusNotFound: false, http.StatusForbidden: false, http.StatusInternalServerError: true} {
		called := make(chan string, 3)
		_, err := serving(t, func(w http.ResponseWriter, r *http.Request) {
			if called <- r.URL.Path; r.URL.Path == "/reset_encoder_cache" {
				w.WriteHeader(status)
			}
		}).ResetCache(t.Context(), dialect.VLLMEngine)
		close(called)
		var got []string
		for route := range called {
			got = append(got, route)
		}
		if (err != nil) != fails || !slices.Equal(got, []string{"/reset_prefix_cache", "/reset_mm_cache", "/reset_encoder_cache"}) {
			t.Errorf("%d: got %v, %v", status, got, err)
		}
	}
}
