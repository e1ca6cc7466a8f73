package trace

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/load"
)

func TestCachedShareOfText(t *testing.T) {
	shared := "system: " + strings.Repeat("rule ", 300)
	own := func(word string) string { return "user: " + strings.Repeat(word+" ", 100) }
	exchanges := []*capture.Exchange{chat(0, "x", shared, own("one")), chat(1, "x", shared, own("two")), chat(2, "x", shared, own("two"))}
	// None of the first prompt, three quarters of the second and all of the third.
	const want = (0 + 0.75 + 1) / 3
	dir := recorded(t, capture.Run{}, exchanges...)
	for _, o := range []Options{{}, {ShapeKey: []byte("k")}} {
		if got := must(open(t, o, dir).CachedShare(t.Context())); math.Abs(got-want) > 0.01 {
			t.Errorf("key %q: got %.3f, want %.3f", o.ShapeKey, got, want)
		}
	}
}

func TestCachedShareIsAbsentWithoutPrompts(t *testing.T) {
	if got := must(open(t, Options{}, timed(t, Request{ID: "a", Body: bodyOf("?")})).CachedShare(t.Context())); !math.IsNaN(got) {
		t.Errorf("got %v", got)
	}
}

func TestModelsShareNoCache(t *testing.T) {
	var named, routed []*capture.Exchange
	for i, model := range []string{"a", "b", "c", "d"} {
		renamed := func(to string) *capture.Exchange {
			return with(chat(float64(i), "x", "user: "+strings.Repeat("word ", 300)), func(x *capture.Exchange) {
				x.Request.Body = bytes.Replace(x.Request.Body, []byte(`"model": "m",`), []byte(to), 1)
			})
		}
		named = append(named, renamed(`"model":"`+model+`",`))
		routed = append(routed, with(renamed(""), func(x *capture.Exchange) { x.Request.Target = "/deployments/" + model + "/chat/completions" }))
	}
	for _, trace := range []*Trace{
		open(t, Options{}, recorded(t, capture.Run{}, named...)),
		open(t, Options{ShapeKey: []byte("k")}, recorded(t, capture.Run{}, named...)),
		open(t, Options{}, recorded(t, capture.Run{}, routed...)),
	} {
		equal(t, must(trace.CachedShare(t.Context())), 0)
	}
	equal(t, must(open(t, Options{Model: "m"}, recorded(t, capture.Run{}, named...)).CachedShare(t.Context())), 0.75)
}

func TestEncodedExchangesAreLinkedAndEdited(t *testing.T) {
	encode := func(x *capture.Exchange) {
		encoder := must(zstd.NewWriter(nil))
		x.Request.Body, x.Reply.Body = encoder.EncodeAll(x.Request.Body, nil), encoder.EncodeAll(x.Reply.Body, nil)
		x.Request.Header = append(slices.Clip(x.Request.Header), capture.Header{Name: "Content-Encoding", Value: "zstd"})
		x.Reply.Header = x.Request.Header
	}
	dir := recorded(t, capture.Run{}, with(chat(0, "b", "user: a"), encode), with(chat(2, "d", "user: a", "assistant: b", "user: c"), encode))
	list := all(open(t, Options{Model: "other"}, dir))
	equal(t, list[1].Parent, list[0].ID)
	equal(t, gjson.Get(textOf(list[1]), "model").Str, "other")
	equal(t, list[1].Header, load.JSONHeader)
}
