//go:build linux

package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/tokentape/tokentape/capture"
)

const nginxConfig = `daemon off;
master_process off;
pid %[3]s/nginx.pid;
error_log stderr;
worker_rlimit_nofile 16384;
events { worker_connections 8192; }
http {
	access_log off;
	client_body_temp_path %[3]s; proxy_temp_path %[3]s; fastcgi_temp_path %[3]s; uwsgi_temp_path %[3]s; scgi_temp_path %[3]s;
	keepalive_requests 10000000;
	upstream engine { server %[2]s; keepalive 1024; keepalive_requests 10000000; }
	server {
		listen %[1]s backlog=4096 %[4]s;
		location / {
			proxy_pass http://engine;
			proxy_http_version 1.1;
			proxy_set_header Connection "";
			proxy_buffering off;
			proxy_request_buffering off;
			client_max_body_size 0;
		}
	}
}
`

const haproxyConfig = `global
	nbthread 1
	maxconn 4096
defaults
	mode http
	option http-no-delay
	http-reuse always
	timeout connect 1m
	timeout client 1m
	timeout server 1m
listen relay
	bind %[1]s
	server engine %[2]s
`

// A proxyCommand starts a proxy in front of the engine.
type proxyCommand struct {
	name string
	args func(addr string) []string
}

func (r *rig) recorder(flags ...string) proxyCommand {
	return proxyCommand{"tokentape, recording", func(addr string) []string {
		return append([]string{r.tokentape, "proxy", "--listen", addr, "--upstream", "http://" + r.engine, "--capture", r.fresh("capture")}, flags...)
	}}
}

// config writes a proxy's file. A failure shows as the proxy's failure to start.
func (r *rig) config(text string) string {
	_ = os.WriteFile(r.path("proxy.conf"), []byte(text), 0o600)
	return r.path("proxy.conf")
}

// nginx takes the rest of its listen directive.
func (r *rig) nginx(listen string) proxyCommand {
	return proxyCommand{"nginx", func(addr string) []string {
		return []string{"nginx", "-e", "stderr", "-c", r.config(fmt.Sprintf(nginxConfig, addr, r.engine, r.fresh("nginx"), listen))}
	}}
}

func (r *rig) proxies() []proxyCommand {
	return []proxyCommand{r.recorder(), r.nginx(""), {"HAProxy", func(addr string) []string {
		return []string{"haproxy", "-db", "-f", r.config(fmt.Sprintf(haproxyConfig, addr, r.engine))}
	}}}
}

// through runs a proxy for as long as drive takes to send it n requests. Ours
// must have recorded every one of them whole.
func (r *rig) through(p proxyCommand, n int, drive func(addr string) error) (cost, error) {
	server, err := r.serve(p.args)
	if err != nil {
		return cost{}, err
	}
	driveErr := drive(server.addr)
	used, err := server.stop()
	if err = errors.Join(driveErr, err); err != nil || p.name != r.recorder().name {
		return used, err
	}
	return used, readWhole(r.path("capture"), n, func(*capture.Exchange) {})
}

// readWhole fails unless the capture holds n good exchanges with all their bytes.
func readWhole(dir string, n int, visit func(*capture.Exchange)) error {
	reader, err := capture.Open(dir)
	if err != nil {
		return err
	}
	defer reader.Close()
	whole := 0
	for x, err := range reader.Exchanges(capture.Query{ReplyBodies: true}) {
		if err != nil {
			return err
		}
		if x.Outcome == capture.OK && x.Lost == (capture.Lost{}) && int64(len(x.Reply.Body)) == x.Reply.Size {
			whole++
			visit(x)
		}
	}
	if whole != n {
		return fmt.Errorf("the capture holds %d of %d exchanges whole", whole, n)
	}
	return nil
}

func (r *rig) streamsThrough(p proxyCommand, l load) contender {
	return contender{p.name, func() ([]float64, error) {
		var delays []float64
		used, err := r.through(p, l.streams, func(addr string) (err error) {
			delays, err = l.drive(addr)
			return err
		})
		if err != nil {
			return nil, err
		}
		return []float64{microsEach(used.cpu, len(delays)), percentile(delays, 50), percentile(delays, 99), used.peakMiB}, nil
	}}
}

var relayColumns = []string{"CPU, µs a chunk", "Delay p50, ms", "Delay p99, ms", "Peak memory, MiB"}

func (r *rig) relay() error { return r.relayContest("", r.steady(), r.proxies()...) }

// shortStreams shows the cost of a request beside that of its chunks.
func (r *rig) shortStreams() error {
	l := r.steady()
	l.chunks = l.chunks * 2 / 5
	return r.relayContest("", l, r.recorder(), r.nginx(""))
}

// relayTLS has the clients, and not the engine, speak TLS 1.3.
func (r *rig) relayTLS() error {
	cert, key := r.path("cert.pem"), r.path("key.pem")
	_, err := r.command(nil, "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=clock", "-out", cert, "-keyout", key)
	if err != nil {
		return err
	}
	l := r.steady()
	// Both proxies can do this key exchange; Go would rather take a dearer one.
	l.tls = &tls.Config{InsecureSkipVerify: true, CurvePreferences: []tls.CurveID{tls.X25519}}
	return r.relayContest(", under TLS", l, r.recorder("--tls-cert", cert, "--tls-key", key),
		r.nginx(fmt.Sprintf("ssl; ssl_protocols TLSv1.3; ssl_certificate %s; ssl_certificate_key %s", cert, key)))
}

func (r *rig) relayContest(how string, l load, proxies ...proxyCommand) error {
	var contenders []contender
	for _, p := range proxies {
		contenders = append(contenders, r.streamsThrough(p, l))
	}
	title := fmt.Sprintf("Relaying %d streams of 20 chunks a second for %v%s", l.streams, time.Duration(l.chunks)*l.gap, how)
	return r.contest(title, relayColumns, contenders...)
}

func (r *rig) openStreams() error {
	// A stream takes two of the proxy's descriptors, and the rest of it a few.
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return err
	}
	l := load{streams: int(min(uint64(r.scaled(10_000)), files.Max/2-20)), chunks: max(2, r.scaled(20)), gap: 500 * time.Millisecond, spacing: 500 * time.Microsecond}
	return r.contest(fmt.Sprintf("%d open streams of 2 chunks a second, none lost", l.streams), relayColumns, r.streamsThrough(r.recorder(), l))
}

func (r *rig) unstreamed() error {
	n := r.scaled(100_000)
	var contenders []contender
	for _, p := range r.proxies() {
		contenders = append(contenders, contender{p.name, func() ([]float64, error) {
			used, err := r.through(p, n, func(addr string) error { return driveUnstreamed(addr, n) })
			return []float64{float64(n) / used.cpu.Seconds()}, err
		}})
	}
	return r.contest(fmt.Sprintf("Relaying %d unstreamed requests of 2 KB", n), []string{"Requests a CPU-second"}, contenders...)
}
