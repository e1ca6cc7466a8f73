package agents

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/session"
	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// TestTheLinksOfRealAgentsAreFound keeps its captures, each with its true links, if
// TOKENTAPE_TEST_KEEP names an empty folder for them.
func TestTheLinksOfRealAgentsAreFound(t *testing.T) {
	installed, _ := testenv.Agents(t)
	for _, c := range clients {
		if _, err := os.Stat(filepath.Join(installed, "node_modules", c.program)); err != nil && c.optional {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			if !testenv.Isolated(t) {
				return
			}
			dir := t.TempDir()
			if keep := os.Getenv("TOKENTAPE_TEST_KEEP"); keep != "" {
				dir = filepath.Join(keep, c.name)
			}
			steps := record(t, c, dir)
			if err := os.WriteFile(filepath.Join(dir, "links.json"), []byte(jsonOf(steps)), 0o600); err != nil {
				t.Fatal(err)
			}
			for _, mode := range []string{"full", "shape"} {
				t.Run(mode, func(t *testing.T) { checkLinks(t, c, steps, filepath.Join(dir, mode)) })
			}
		})
	}
}

func checkLinks(t *testing.T, c client, steps []step, dir string) {
	want, names := map[string]step{}, map[int]string{}
	for _, s := range steps {
		slices.Sort(s.Joins)
		want[s.Name], names[s.Tokens] = s, s.Name
	}
	reader, err := capture.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()

	var linker session.Linker
	got, nameOf, sessions, hasIDs := map[string]step{}, map[string]string{}, map[string]bool{}, false
	for x, err := range reader.Exchanges(capture.Query{RequestBodies: true, ReplyBodies: true}) {
		if err != nil {
			t.Fatal(err)
		}
		link, tokens := linker.Link(x), x.Usage.Output.Tokens
		found := step{Name: names[tokens], Tokens: tokens, Parent: nameOf[link.Parent], SpawnedBy: nameOf[link.SpawnedBy]}
		for _, id := range link.Joins {
			found.Joins = append(found.Joins, nameOf[id])
		}
		slices.Sort(found.Joins)
		found.agent = want[found.Name].agent
		got[found.Name], nameOf[x.ID()], sessions[link.Session] = found, found.Name, true
		hasIDs = hasIDs || len(x.IDs.Client) > 0
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(step{})); diff != "" {
		t.Errorf("the links differ from the script's (-want +got):\n%s", diff)
	}
	if len(sessions) != 1 || hasIDs != c.sendsIDs {
		t.Errorf("got the sessions %q, want one; ids were kept: %v, want %v", slices.Collect(maps.Keys(sessions)), hasIDs, c.sendsIDs)
	}
}
