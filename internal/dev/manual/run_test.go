package manual

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// needs lists the further programs that a page or its script in testdata runs.
var needs = map[string][]string{
	"README":       {"espeak-ng"},
	"agents":       {"python3"},
	"production":   {"curl"},
	"release-gate": {"python3"},
	"speech":       {"python3", "espeak-ng", "ffmpeg", "pocketsphinx_continuous"},
}

func TestPages(t *testing.T) {
	// The tests in the namespaces inherit the binary that is built outside them.
	const built = "TOKENTAPE_TEST_BUILT"
	if os.Getenv(built) == "" {
		t.Setenv(built, testenv.Tokentape(t))
	}
	guides, err := filepath.Glob(filepath.Join(testenv.Root(), "docs", "guides", "*.md"))
	if err != nil {
		t.Fatal(err)
	}
	binary := os.Getenv(built)
	for _, path := range append(guides, filepath.Join(testenv.Root(), "README.md")) {
		name := strings.TrimSuffix(filepath.Base(path), ".md")
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, program := range append([]string{"bash", "pgrep", "ss"}, needs[name]...) {
				testenv.Program(t, program)
			}
			if testenv.Isolated(t) {
				runPage(t, binary, name, path)
			}
		})
	}
}

const scriptHead = `
listeners() { ss -Hltn | wc -l; }
await_listener() { for _ in $(seq 600); do [ "$(listeners)" -gt "$1" ] && return; sleep 0.1; done; return 1; }
# serve COMMAND... starts a server, and returns once it listens.
serve() { local before=$(listeners); "$@" & await_listener "$before"; }
if [ -f "$SETUP" ]; then set -e; . "$SETUP"; set +e; fi
`

var inBackground = regexp.MustCompile(`[^&]&\s*(#.*)?$`)

// script keeps each step's output and status in files of $RESULTS.
func script(steps []step) string {
	var text strings.Builder
	text.WriteString(scriptHead)
	for i, s := range steps {
		fmt.Fprintf(&text, "before=$(listeners); (exit ${status:-0})\n{ %s\n} >$RESULTS/%d.out 2>&1; status=$?\n", s.command, i)
		if inBackground.MatchString(s.command) {
			text.WriteString("await_listener $before; status=$?\n")
		}
		// A person types more slowly than a proxy commits.
		fmt.Fprintf(&text, "echo $status >$RESULTS/%d.status; if pgrep -f 'tokentape prox[y]' >/dev/null; then sleep 0.7; fi\n", i)
	}
	return text.String()
}

func runPage(t *testing.T, binary, name, path string) {
	steps, err := parseSteps(read(t, path))
	if err != nil || len(steps) == 0 {
		t.Fatalf("%d commands: %v", len(steps), err)
	}
	// The folder goes with the binary's, once the namespace has ended the page's servers.
	results := filepath.Join(filepath.Dir(binary), name)
	if err := os.MkdirAll(filepath.Join(results, "work"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(results, "script"), []byte(script(steps)), 0o600); err != nil {
		t.Fatal(err)
	}
	// A file, since servers that outlive bash would hold a pipe open.
	log, err := os.Create(filepath.Join(results, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	bash := exec.Command("bash", filepath.Join(results, "script"))
	bash.Dir, bash.Stdout, bash.Stderr = filepath.Join(results, "work"), log, log
	bash.Env = append(os.Environ(), "HF_HUB_OFFLINE=1", "HF_HOME="+filepath.Join(results, "hub"), "RESULTS="+results, "CHECKOUT="+testenv.Root(),
		"SETUP="+filepath.Join(testenv.Root(), "internal", "dev", "manual", "testdata", name+".sh"),
		"PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH"))
	if err := bash.Run(); err != nil {
		t.Fatalf("%v\n%s", err, read(t, log.Name()))
	}
	for i, s := range steps {
		output := read(t, filepath.Join(results, fmt.Sprint(i, ".out")))
		t.Logf("\n$ %s\n%s", s.command, output)
		status := strings.TrimSpace(read(t, filepath.Join(results, fmt.Sprint(i, ".status"))))
		if status != "0" && (i+1 == len(steps) || steps[i+1].command != showStatus) {
			t.Errorf("%s:%d: exit status %s", path, s.line, status)
		}
		if s.command == showStatus && strings.TrimSpace(output) != strings.Join(s.shown, "\n") {
			t.Errorf("%s:%d: the status is %s", path, s.line, output)
		}
		if line := firstMissing(s.shown, output); line != "" {
			t.Errorf("%s:%d: the output lacks %q", path, s.line, line)
		}
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}
