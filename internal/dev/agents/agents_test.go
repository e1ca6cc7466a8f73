package agents

import (
	"os"
	"path/filepath"
	"testing"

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
			if !isolated(t) {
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
		})
	}
}
