//go:build linux

package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"syscall"
	"time"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// A cost is what a whole process used, from its start to its exit.
type cost struct {
	wall, cpu time.Duration
	peakMiB   float64
}

type process struct {
	cmd    *exec.Cmd
	addr   string // where a server listens
	stderr bytes.Buffer
	done   chan struct{}
	cost   cost
	err    error
}

// offline returns a command that does not ask the Hub, and ends with the benchmark.
func (r *rig) offline(args ...string) *exec.Cmd {
	cmd := exec.CommandContext(r.ctx, args[0], args[1:]...)
	cmd.Env = append(os.Environ(), "HF_HUB_OFFLINE=1")
	return cmd
}

func (r *rig) start(stdout io.Writer, args ...string) (*process, error) {
	cmd := r.offline(args...)
	cmd.Stdout = stdout
	return startProcess(cmd)
}

func startProcess(cmd *exec.Cmd) (*process, error) {
	p := &process{cmd: cmd, done: make(chan struct{})}
	cmd.Stderr = &p.stderr
	began := time.Now()
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan error)
	go func() { exited <- p.cmd.Wait() }()
	go func() {
		defer close(p.done)
		for tick := time.Tick(20 * time.Millisecond); ; {
			select {
			case <-tick:
				p.cost.peakMiB = max(p.cost.peakMiB, peakMiB(p.cmd.Process.Pid))
			case p.err = <-exited:
				p.cost.wall = time.Since(began)
				p.cost.cpu = p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()
				return
			}
		}
	}()
	return p, nil
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMiB is polled because the peak that wait4 reports starts from the parent's.
func peakMiB(pid int) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := highWaterMark.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kB, _ := strconv.ParseFloat(string(match[1]), 64)
	return kB / 1024
}

func (p *process) wait() (cost, error) {
	<-p.done
	if p.err != nil {
		return cost{}, fmt.Errorf("%s: %w\n%s", p.cmd, p.err, &p.stderr)
	}
	return p.cost, nil
}

// stop ends a server. Dying of the signal is as good as exiting on it.
func (p *process) stop() (cost, error) {
	_ = p.cmd.Process.Signal(syscall.SIGTERM)
	<-p.done
	if exit, ok := errors.AsType[*exec.ExitError](p.err); ok && (!exit.Exited() || exit.ExitCode() == 128+int(syscall.SIGTERM)) {
		p.err = nil
	}
	return p.wait()
}

func (r *rig) command(stdout io.Writer, args ...string) (cost, error) {
	p, err := r.start(stdout, args...)
	if err != nil {
		return cost{}, err
	}
	return p.wait()
}

// serve starts a server on a free loopback port and waits until it listens.
func (r *rig) serve(args func(addr string) []string) (*process, error) {
	addr, err := testenv.FreeAddr()
	if err != nil {
		return nil, err
	}
	p, err := r.start(nil, args(addr)...)
	if err != nil {
		return nil, err
	}
	p.addr = addr
	for {
		if conn, err := net.Dial("tcp", addr); err == nil {
			return p, conn.Close()
		}
		select {
		case <-p.done:
			return nil, fmt.Errorf("%s did not start:\n%s", p.cmd, &p.stderr)
		case <-time.After(10 * time.Millisecond):
		}
	}
}
