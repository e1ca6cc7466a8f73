package manual

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

var workflow = filepath.Join(testenv.Root(), "deploy", "release-gate.yml")

func TestWorkflowPassesActionlint(t *testing.T) {
	if out, err := exec.Command(testenv.Program(t, "actionlint"), workflow).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}

// The workflow cannot run here, but the guide's commands do.
func TestWorkflowRunsTheGuidesCommands(t *testing.T) {
	steps, err := parseSteps(read(t, filepath.Join(testenv.Root(), "docs", "guides", "release-gate.md")))
	if err != nil {
		t.Fatal(err)
	}
	oneLine := func(command string) string {
		return strings.Join(strings.Fields(strings.ReplaceAll(command, "\\\n", "")), " ")
	}
	commands := regexp.MustCompile(`(?m)^ +tokentape (.*\\\n)*.*`).FindAllString(read(t, workflow), -1)
	if len(commands) == 0 {
		t.Fatal("the workflow does not run tokentape")
	}
	for _, command := range commands {
		if !slices.ContainsFunc(steps, func(s step) bool { return oneLine(s.command) == oneLine(command) }) {
			t.Errorf("the guide lacks %s", oneLine(command))
		}
	}
}
