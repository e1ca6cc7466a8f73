package load

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func traceOfFields(t *testing.T, list ...Fields) *Trace {
	t.Helper()
	tr, err := New(t.Context(), func(yield func(*Request, error) bool) {
		for _, f := range list {
			if f.Target = "/"; !yield(&Request{Fields: f}, nil) {
				return
			}
		}
	}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return tr
}

func TestSessionsAndLinksAreFilledIn(t *testing.T) {
	tr := traceOfFields(t,
		Fields{ID: "root"},
		Fields{ID: "named", Session: "s"},
		Fields{ID: "child", SpawnedBy: "root", Think: 1},
		Fields{ID: "orphan", Parent: "gone", SpawnedBy: "join", Think: 2},
		Fields{ID: "join", Parent: "root", Joins: []string{"gone", "child", "named"}, Think: 3},
		Fields{ID: "title", Session: "s"},
	)
	var got []string
	for r := range tr.Requests() {
		got = append(got, fmt.Sprintf("%s: %s %d/%d, after %v %d, before %d %d", r.ID, r.Session, r.Place, r.SessionLen, slices.Collect(r.Links()), r.Think, r.Dependents, r.Followers))
	}
	want := []string{
		"root: root 0/3, after [] 0, before 2 1",
		"named: s 0/2, after [] 0, before 0 0",
		"child: root 1/3, after [root] 1, before 1 0",
		"orphan: orphan 0/1, after [] 0, before 0 0",
		"join: root 2/3, after [root child] 3, before 0 0",
		"title: s 1/2, after [] 0, before 0 0",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s", strings.Join(got, "\n"))
	}
	if w := tr.Warnings(); len(w) != 1 || !strings.Contains(w[0], "1 link from one session to another") {
		t.Errorf("the warnings are %q", w)
	}
}

func TestBySessionGivesWholeSessionsWithinItsLimit(t *testing.T) {
	for seed := range uint64(50) {
		rng := rand.New(rand.NewPCG(seed, 0))
		var list []Fields
		var names []string
		members := map[string][]string{}
		for i := range 200 {
			f := Fields{ID: fmt.Sprint(i), Session: fmt.Sprint("s", rng.IntN(1+i/2))}
			if members[f.Session] == nil {
				names = append(names, f.Session)
			}
			members[f.Session], list = append(members[f.Session], f.ID), append(list, f)
		}
		var want, got [][]string
		for i := 0; i < len(names); i += 2 {
			want = append(want, members[names[i]])
		}
		limit, offered, held := 1+rng.IntN(120), 0, 0
		take := func() bool {
			if offered++; offered%2 == 0 {
				return false
			}
			if held >= limit {
				t.Errorf("seed %d: a session is begun while %d requests are held, with a limit of %d", seed, held, limit)
			}
			held += len(members[names[offered-1]])
			return true
		}
		for session := range bySession(traceOfFields(t, list...).Requests(), take, limit) {
			var ids []string
			for _, r := range session {
				ids = append(ids, r.ID)
			}
			got, held = append(got, ids), held-len(ids)
		}
		if !slices.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("seed %d: got %v, want %v", seed, got, want)
		}
	}
}
