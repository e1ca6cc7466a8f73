package html

import (
	"context"
	_ "embed"
	"encoding/json"
	stdhtml "html"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

//go:embed testdata/probe.js
var probeScript string

// findings are what probe.js saw.
type findings struct {
	Errors            []string
	Images            int
	Background        string
	Charts, Blank     int
	ChartTip, RowTip  string
	StallPixels       int
	Whole, Zoomed     [2]float64
	Linked, AfterUndo [2]float64
}

func probe(t *testing.T, page string, flags ...string) (f findings) {
	t.Helper()
	chromium, dir := testenv.Program(t, "chromium"), t.TempDir()
	file := filepath.Join(dir, "page.html")
	if err := os.WriteFile(file, []byte(strings.Replace(page, "<body>", "<body><script>"+probeScript+"</script>", 1)), 0o600); err != nil {
		t.Fatal(err)
	}
	flags = append(flags, "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND",
		"--user-data-dir="+filepath.Join(dir, "profile"), "--window-size=1280,900", "--dump-dom")
	if os.Geteuid() == 0 {
		flags = append(flags, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	dom, err := exec.CommandContext(ctx, chromium, append(flags, "file://"+file)...).Output()
	match := regexp.MustCompile(`<output>(.*)</output>`).FindSubmatch(dom)
	if err != nil || match == nil {
		t.Fatalf("chromium gave no findings: %v", err)
	}
	if err := json.Unmarshal([]byte(stdhtml.UnescapeString(string(match[1]))), &f); err != nil {
		t.Fatal(err)
	}
	if len(f.Errors) > 0 || f.Images > 0 || f.Blank > 0 {
		t.Errorf("script errors %q, %d injected images, %d blank charts", f.Errors, f.Images, f.Blank)
	}
	return f
}

func TestReportInABrowser(t *testing.T) {
	f := probe(t, reportOf(t, sideOf(t, traffic(40, 200*ms, fifty)), true))
	if f.Charts != 13 || f.Background != "rgb(246, 247, 249)" {
		t.Errorf("%d charts on %s", f.Charts, f.Background)
	}
	if !strings.Contains(f.ChartTip, "TTFT: 200 ms") || !strings.Contains(f.RowTip, hostile) || !strings.Contains(f.RowTip, "Longest stall: 2,000 ms") {
		t.Errorf("hovering shows %q and %q", f.ChartTip, f.RowTip)
	}
	if f.StallPixels < 1000 {
		t.Errorf("the stall covers %d pixels", f.StallPixels)
	}
	if f.Zoomed[0] <= f.Whole[0] || f.Zoomed[1] >= f.Whole[1] || f.Linked != f.Zoomed || f.AfterUndo != f.Whole {
		t.Errorf("the time axis was %v, zoomed to %v, %v in the waterfall, and then %v", f.Whole, f.Zoomed, f.Linked, f.AfterUndo)
	}
}

func TestComparisonInADarkBrowser(t *testing.T) {
	page := comparisonOf(t, traffic(40, 200*ms, fifty), traffic(40, 400*ms, fifty))
	f := probe(t, page, "--blink-settings=preferredColorScheme=0")
	if !strings.Contains(page, "Verdict: worse") || f.Background != "rgb(17, 20, 26)" {
		t.Errorf("want the verdict worse on a dark page; the background is %s", f.Background)
	}
	if !strings.Contains(f.ChartTip, "Base TTFT: 200 ms\nNew TTFT: 400 ms") {
		t.Errorf("hovering shows %q", f.ChartTip)
	}
}
