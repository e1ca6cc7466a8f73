package html

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// A tab drives Chromium through its DevTools pipe. Unlike a script in the page, that
// gives real clicks, taps, keys and focus, and a screen as narrow as a phone's.
type tab struct {
	t       *testing.T
	in      *os.File
	out     *bufio.Reader
	session string
	calls   int
}

type params map[string]any

func newTab(t *testing.T) *tab {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, "chromium"), "--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND",
		"--remote-debugging-pipe", "--user-data-dir="+t.TempDir())
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	pipe := func() (r, w *os.File) {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { r.Close(); w.Close() })
		return r, w
	}
	commands, in := pipe()
	out, replies := pipe()
	// Wait then lasts until Chromium's children are gone too, and leave its profile alone.
	cmd.ExtraFiles, cmd.Stderr, cmd.WaitDelay = []*os.File{commands, replies}, io.Discard, time.Minute
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	replies.Close()
	t.Cleanup(func() {
		// Chromium quits when the pipe closes.
		in.Close()
		defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
		_ = cmd.Wait()
	})
	_ = out.SetReadDeadline(time.Now().Add(8 * time.Minute))

	b := &tab{t: t, in: in, out: bufio.NewReader(out)}
	var ids struct{ TargetID, SessionID string }
	b.call("Target.createTarget", params{"url": "about:blank"}, &ids)
	b.call("Target.attachToTarget", params{"targetId": ids.TargetID, "flatten": true}, &ids)
	b.session = ids.SessionID
	b.call("Runtime.enable", nil, nil)
	b.call("Emulation.setFocusEmulationEnabled", params{"enabled": true}, nil)
	return b
}

type devToolsMessage struct {
	ID                    int
	Method                string
	Params, Result, Error json.RawMessage
}

// await returns the first message that is wanted. A script's error fails the test.
func (b *tab) await(wanted func(devToolsMessage) bool) devToolsMessage {
	b.t.Helper()
	for {
		var m devToolsMessage
		data, err := b.out.ReadBytes(0)
		if err != nil || json.Unmarshal(data[:len(data)-1], &m) != nil || m.Error != nil || m.Method == "Runtime.exceptionThrown" {
			b.t.Fatalf("chromium said %.1000s (%v)", data, err)
		}
		if wanted(m) {
			return m
		}
	}
}

func (b *tab) send(method string, p params) {
	b.calls++
	data, _ := json.Marshal(struct {
		ID      int    `json:"id"`
		Method  string `json:"method"`
		Params  params `json:"params,omitempty"`
		Session string `json:"sessionId,omitempty"`
	}{b.calls, method, p, b.session})
	_, _ = b.in.Write(append(data, 0)) // await reports a broken pipe
}

func (b *tab) call(method string, p params, result any) {
	b.t.Helper()
	b.send(method, p)
	m := b.await(func(m devToolsMessage) bool { return m.ID == b.calls })
	if result != nil {
		if err := json.Unmarshal(m.Result, result); err != nil {
			b.t.Fatal(err)
		}
	}
}

// open shows a page on a screen of that width, and reports to t from then on.
func (b *tab) open(t *testing.T, page string, width int) {
	t.Helper()
	b.t = t
	file := filepath.Join(t.TempDir(), "page.html")
	if err := os.WriteFile(file, []byte(page), 0o600); err != nil {
		t.Fatal(err)
	}
	b.call("Emulation.setEmulatedMedia", params{"media": "", "features": []params{}}, nil)
	b.call("Emulation.setDeviceMetricsOverride", params{"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false}, nil)
	// The reply comes once the page has replaced the one before it, whose load event could come as late.
	b.call("Page.navigate", params{"url": "file://" + file}, nil)
	valueIn[any](b, "new Promise(done => document.readyState === 'complete' ? done() : addEventListener('load', () => done()))")
	valueIn[any](b, chartsProbe)
	b.want("document.images.length", "0") // hostile text would make one
}

// valueIn returns the value of a script in the page.
func valueIn[T any](b *tab, script string) T {
	b.t.Helper()
	var r struct {
		Result           struct{ Value T }
		ExceptionDetails json.RawMessage
	}
	b.call("Runtime.evaluate", params{"expression": script, "returnByValue": true, "awaitPromise": true}, &r)
	if r.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", script, r.ExceptionDetails)
	}
	return r.Result.Value
}

// A spot is a place in the window.
type spot struct{ X, Y float64 }

// spot scrolls to a plot, and returns where the values x and y are drawn.
func (b *tab) spot(plot string, x, y float64) spot {
	b.t.Helper()
	return valueIn[spot](b, fmt.Sprintf("spotOf(%s, %g, %g)", plot, x, y))
}

func (b *tab) mouse(action string, at spot) {
	b.t.Helper()
	p := params{"type": "mouse" + action, "x": at.X, "y": at.Y}
	if action != "Moved" {
		p["button"], p["clickCount"] = "left", 1
	}
	b.call("Input.dispatchMouseEvent", p, nil)
}

func (b *tab) drag(from, to spot) {
	b.t.Helper()
	b.mouse("Pressed", from)
	b.mouse("Released", to)
}

func (b *tab) tap(at spot) {
	b.t.Helper()
	b.call("Input.dispatchTouchEvent", params{"type": "touchStart", "touchPoints": []params{{"x": at.X, "y": at.Y}}}, nil)
	b.call("Input.dispatchTouchEvent", params{"type": "touchEnd", "touchPoints": []params{}}, nil)
}

func (b *tab) press(keys ...string) {
	b.t.Helper()
	for _, key := range keys {
		p := params{"type": "keyDown", "key": key}
		if key == "Tab" {
			p["windowsVirtualKeyCode"] = '\t'
		}
		b.call("Input.dispatchKeyEvent", p, nil)
	}
}

// wantTip checks that one tip is shown, and has all these texts.
func (b *tab) wantTip(texts ...string) {
	b.t.Helper()
	tips := valueIn[[]string](b, "tips()")
	for _, text := range texts {
		if len(tips) != 1 || !strings.Contains(tips[0]+"\n", text) {
			b.t.Errorf("the tips are %q, want one with %q", tips, text)
		}
	}
}

// want checks that a script's value, as JSON, is the one given.
func (b *tab) want(script, value string) {
	b.t.Helper()
	if got := string(valueIn[json.RawMessage](b, script)); got != value {
		b.t.Errorf("%s is %s, want %s", script, got, value)
	}
}
