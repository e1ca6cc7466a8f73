package proxy

import (
	"context"
	"fmt"
	"io"
	"log"
	"math"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/internal/pause"
	"github.com/tokentape/tokentape/internal/sim"
)

// A fleet is proxies under steady traffic, each scraped as a job of its own.
type fleet struct {
	t       *testing.T
	client  *http.Client
	traffic sync.WaitGroup
	jobs    string
	// downed makes the job "down" fail its scrapes.
	downed atomic.Bool
	// prometheus is its URL.
	prometheus string
}

// add sends a request five times a second for each patience, after which its client leaves.
func (f *fleet) add(job string, o Options, patience ...time.Duration) {
	r := start(f.t, o)
	metrics := r.Admin()
	admin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if job == "down" && f.downed.Load() {
			panic(http.ErrAbortHandler)
		}
		metrics.ServeHTTP(w, req)
	}))
	f.t.Cleanup(admin.Close)
	f.jobs += fmt.Sprintf("- {job_name: %s, static_configs: [{targets: [%q]}]}\n", job, admin.Listener.Addr())
	body := `{"model":"m","stream":true,"stream_options":{"include_usage":true},"max_tokens":4,"messages":[{"role":"user","content":"` + strings.Repeat("word ", 100) + `"}]}`
	send := func(patience time.Duration) {
		ctx, cancel := context.WithTimeout(f.t.Context(), patience)
		defer cancel()
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+r.addr+chatPath, strings.NewReader(body))
		if resp, err := f.client.Do(req); err == nil {
			_, _ = io.Copy(io.Discard, resp.Body)
			_ = resp.Body.Close()
		}
	}
	f.traffic.Go(func() {
		for pause.For(f.t.Context(), 200*time.Millisecond) {
			for _, d := range patience {
				f.traffic.Go(func() { send(d) })
			}
		}
	})
}

func (f *fleet) engine(o sim.Options) string {
	server := httptest.NewServer(sim.New(o))
	f.t.Cleanup(server.Close)
	return server.URL
}

func (f *fleet) startPrometheus(program, rules string) {
	dir := f.t.TempDir()
	config := "global: {scrape_interval: 500ms, evaluation_interval: 500ms}\nrule_files: [rules.yaml]\nscrape_configs:\n" + f.jobs
	for name, text := range map[string]string{"prometheus.yaml": config, "rules.yaml": rules} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			f.t.Fatal(err)
		}
	}
	addr, _ := testenv.Addr(f.t)
	f.prometheus = "http://" + addr
	cmd := exec.Command(program, "--config.file", filepath.Join(dir, "prometheus.yaml"), "--storage.tsdb.path", filepath.Join(dir, "data"), "--web.listen-address", addr)
	testenv.Serve(f.t, cmd, testenv.Answers(f.prometheus+"/-/ready"))
}

func (f *fleet) ask(route, key, value string) gjson.Result {
	f.t.Helper()
	resp, err := f.client.Get(f.prometheus + "/api/v1/" + route + "?" + url.Values{key: {value}}.Encode())
	if err != nil {
		f.t.Fatal(err)
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		f.t.Fatalf("%s: %s", value, body)
	}
	return gjson.GetBytes(body, "data")
}

// await fails unless get comes to return want.
func (f *fleet) await(want string, get func() string) {
	f.t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(250 * time.Millisecond) {
		if got := get(); got == want {
			return
		} else if time.Now().After(deadline) {
			f.t.Fatalf("got:\n%s\nwant:\n%s", got, want)
		}
	}
}

type neverShips struct{}

func (neverShips) Sealed()             {}
func (neverShips) Shipped(string) bool { return false }

func readDeployFile(t *testing.T, name string) string {
	text, err := os.ReadFile("../deploy/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestAlertsAndDashboardOnPrometheus(t *testing.T) {
	program, rules := testenv.Program(t, "prometheus"), readDeployFile(t, "prometheus-alerts.yaml")
	if out, err := exec.Command(testenv.Program(t, "promtool"), "check", "rules", "../deploy/prometheus-alerts.yaml").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	f := &fleet{t: t, client: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
	t.Cleanup(f.traffic.Wait)
	healthy := f.engine(sim.Options{ITL: 30 * time.Millisecond})
	untrusted := httptest.NewUnstartedServer(nil)
	untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
	untrusted.StartTLS()
	t.Cleanup(untrusted.Close)
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	f.add("healthy", Options{Upstream: healthy}, time.Hour)
	f.add("idle", Options{Upstream: healthy})
	f.add("down", Options{Upstream: healthy})
	f.add("slow", Options{Upstream: f.engine(sim.Options{TTFT: 5100 * time.Millisecond})}, time.Hour)
	f.add("refusing", Options{Upstream: f.engine(sim.Options{Faults: map[sim.Fault]float64{sim.Refuse: 1}})}, time.Hour)
	f.add("hung", Options{Upstream: f.engine(sim.Options{Faults: map[sim.Fault]float64{sim.Stall: 1}})}, time.Hour, time.Second)
	f.add("unreachable", Options{Upstream: untrusted.URL}, time.Hour)
	f.add("diskless", Options{Upstream: healthy, Capture: filepath.Join(file, "capture"), Buffer: 16 << 10}, time.Hour)
	f.add("unshipped", Options{Upstream: healthy, MaxAge: time.Second, Shipper: neverShips{}}, time.Hour)
	// The expressions are as shipped. Only the minutes for which they must hold are taken out.
	f.startPrometheus(program, regexp.MustCompile(`(?m)^ +for: .*\n`).ReplaceAllString(rules, ""))
	f.await("1", func() string { return f.ask("query", "query", `up{job="down"}`).Get("result.0.value.1").Str })
	f.downed.Store(true)

	want := `diskless TokentapeCaptureFailing
diskless TokentapeExchangesDropped
down TokentapeProxyDown
hung TokentapeClientsGiveUp
hung TokentapeEngineHung
refusing TokentapeRequestsFail
slow TokentapeSlowFirstToken
unreachable TokentapeEngineUnreachable
unreachable TokentapeRequestsFail
unshipped TokentapeSegmentsLostUnshipped`
	for _, rule := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rules, -1) {
		if !strings.Contains(want, rule[1]) {
			t.Errorf("no proxy here sets off %s", rule[1])
		}
	}
	f.await(want, func() string {
		var firing []string
		for _, alert := range f.ask("alerts", "", "").Get(`alerts.#(state=="firing")#`).Array() {
			firing = append(firing, alert.Get("labels.job").Str+" "+alert.Get("labels.alertname").Str)
			if summary := alert.Get("annotations.summary").Str; !strings.Contains(summary, " 127.0.0.1:") || strings.Contains(summary, "<") {
				t.Fatalf("the summary is %q", summary)
			}
		}
		slices.Sort(firing)
		return strings.Join(firing, "\n")
	})
	f.checkDashboard(gjson.Parse(readDeployFile(t, "grafana-dashboard.json")))
}

func (f *fleet) checkDashboard(dashboard gjson.Result) {
	expand := func(expr, job string) string {
		return strings.NewReplacer("$job", job, "$instance", ".*", "$model", ".*", "$__rate_interval", "1m").Replace(expr)
	}
	values := func(expr, job string) []gjson.Result {
		return f.ask("query", "query", expand(expr, job)).Get("result.#.value.1").Array()
	}
	labelValues := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`)
	for _, query := range dashboard.Get(`templating.list.#(type=="query")#.query`).Array() {
		if m := labelValues.FindStringSubmatch(query.Str); m == nil || len(f.ask("label/"+m[2]+"/values", "match[]", expand(m[1], ".*")).Array()) == 0 {
			f.t.Errorf("%s gives no values", query)
		}
	}
	for _, target := range dashboard.Get("panels.#.targets|@flatten").Array() {
		expr := target.Get("expr").Str
		series := f.ask("query", "query", expand(expr, ".*")).Get("result").Array()
		if len(series) == 0 || series[0].Get("value.1").Str == "NaN" {
			f.t.Errorf("%s gives %v", expr, series)
		} else if label, ok := strings.CutPrefix(target.Get("legendFormat").Str, "{{"); ok && !series[0].Get("metric."+strings.TrimSuffix(label, "}}")).Exists() {
			f.t.Errorf("%s lacks the label of its legend", expr)
		}
	}
	for _, c := range []struct {
		panel, job string
		low, high  float64
	}{
		{"Failed share", "healthy", 0, 0},
		{"Failed share", "hung", 0, 0},
		{"Failed share", "refusing", 1, 1},
		{"Time to first token", "slow", 5, math.Inf(1)},
		{"End-to-end latency", "slow", 2.56, math.Inf(1)},
		{"Cached share of input tokens", "healthy", 0.5, 1},
	} {
		got := values(dashboard.Get(`panels.#(title=="`+c.panel+`").targets.0.expr`).Str, c.job)
		if len(got) != 1 || !(got[0].Float() >= c.low && got[0].Float() <= c.high) {
			f.t.Errorf("%s of %s is %v, want %v to %v", c.panel, c.job, got, c.low, c.high)
		}
	}
}
