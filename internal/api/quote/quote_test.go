package quote

import (
	"encoding/json"
	"hash/maphash"
	"html"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
)

var seed = maphash.MakeSeed()

var hash Hash = func(text string) uint64 { return maphash.String(seed, text) }

func TestWhatIsHashed(t *testing.T) {
	var got []string
	note := Hash(func(text string) uint64 {
		got = append(got, text)
		return 0
	})
	note.Phrases(nil, "## Read the plan, then stop.\n- PIN: 1234\n请阅读：好")
	want := []string{"Read the plan", "then stop", "then stop\nPIN", "1234\n请阅读", "请阅读", "请阅读\n好"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAWrappedTextIsFoundWhole(t *testing.T) {
	pieces := []string{"lighthouse", "a", "ferry 7", " ", " ", ". ", "\n", `"`, `\`, `\n`, "<b>", "&", "'", "Ærø", "灯台。", "\t", "-"}
	asJSON := func(s string) string {
		data, _ := json.Marshal(map[string]string{"result": s})
		return string(data)
	}
	rng := rand.New(rand.NewPCG(1, 1))
	for range 300 {
		var b strings.Builder
		for range 1 << rng.IntN(11) {
			b.WriteString(pieces[rng.IntN(len(pieces))])
		}
		text := b.String()
		e := hash.Excerpt(text)
		for _, wrapped := range []string{text, "Result: " + text + "\nEnd", "<r>" + html.EscapeString(text) + "</r>", asJSON(text), strconv.QuoteToASCII(text)} {
			phrases := hash.Phrases(nil, wrapped)
			slices.Sort(phrases)
			if found, _ := e.Found(phrases); found != len(e.Phrases) {
				t.Fatalf("%d of %d phrases of %q are in %q", found, len(e.Phrases), text, wrapped)
			}
		}
	}
}

func TestArguments(t *testing.T) {
	var got [][2]int
	for _, e := range hash.Arguments([]string{`{"dir":"/usr/share/doc","n":12345678,"tasks":[{"do":"count the lights"},"short"]}`, "free text input"}) {
		got = append(got, [2]int{e.Call, e.Size})
	}
	if want := [][2]int{{0, len("count the lights")}, {1, len("free text input")}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func FuzzPhrases(f *testing.F) {
	f.Add(`{"a":"\ud83d\ude00 \u12 &lt; \\n long enough"}`)
	f.Fuzz(func(t *testing.T, text string) {
		hash.Fragments(hash.Ends(nil, text, 4), text)
		if n := len(hash.Arguments([]string{text})); n > maxExcerpts {
			t.Errorf("%d excerpts", n)
		}
	})
}
