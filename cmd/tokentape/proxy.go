package main

import (
	"crypto/tls"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tokentape/tokentape/internal/analysis/query"
	"github.com/tokentape/tokentape/internal/api/identity"
	"github.com/tokentape/tokentape/internal/store/s3"
	"github.com/tokentape/tokentape/internal/wire/upstream"
	"github.com/tokentape/tokentape/proxy"
)

type proxyFlags struct {
	proxy.Options
	listen, admin        string
	record, shapeKeyFile string
	tlsCert, tlsKey      string
	websocket            string
	certificate          *certificate // nil without TLS
	ship                 string
	shipEvery            time.Duration
}

func newProxyCommand() *cobra.Command {
	p := proxyFlags{websocket: "relay"}
	cmd := &cobra.Command{
		Use:   "proxy --upstream URL",
		Short: "Relay traffic to an engine and record it",
		Long: `Relay HTTP to an engine unchanged, and record each POST with the arrival time
of every chunk of its reply. Recording may fail; serving goes on.

Each flag can also be set by a variable: --max-size is TOKENTAPE_MAX_SIZE.
The flag wins over the variable.`,
		Example: `  tokentape proxy --upstream http://127.0.0.1:8000
  tokentape proxy --upstream http://127.0.0.1:8000 --listen :8080 --admin :9090 --max-age 7d
  tokentape proxy --upstream http://127.0.0.1:8000 --record shape --ship s3://bucket/prod
  tokentape proxy --upstream http://127.0.0.1:8000 --label tenant=header:X-Tenant --label caller=key`,
		Args: noArguments("takes only flags, such as --upstream URL and --capture FOLDER"),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := flagsFromEnv(cmd.Flags()); err != nil {
				return err
			}
			if err := p.check(); err != nil {
				return err
			}
			if err := p.readKeys(); err != nil {
				return err
			}
			p.RefuseWebSockets = p.websocket == "refuse"
			return p.run(cmd.Context())
		},
	}
	f := cmd.Flags()
	f.StringVar(&p.Upstream, "upstream", "", "the engine's `URL`, http or https; a path in it, less a final /v1, goes before each request's")
	f.StringVar(&p.listen, "listen", "127.0.0.1:8080", "take the traffic on this `address`; :8080 is every interface")
	f.StringVar(&p.admin, "admin", "", "serve /healthz, /readyz and /metrics on this `address` (default none)")
	f.StringVar(&p.Capture, "capture", "./capture", "record in this `folder`, which several proxies can share")
	addRecord(cmd, &p.record)
	addShapeKeyFile(f, &p.shapeKeyFile)
	f.BoolVar(&p.KeepCredentials, "keep-credentials", false, "store the credentials in bodies, paths and errors unmasked, so that a replay sends them")
	choiceVar(cmd, &p.websocket, "websocket", "relay WebSockets unrecorded, or answer 426, at which a client such as Codex falls back to HTTP", "relay", "refuse")
	f.Float64Var(&p.Sample, "sample", 1, "store this `share` of the traffic, in whole sessions where requests have ids; the metrics still count all")
	f.Var(commaFlag{&p.Labels, "="}, "label", "label each exchange, as `NAME=SOURCE`, where SOURCE is header:X-Tenant, body:metadata.team, text:eu-1, or key for a hash of the API key; repeat it, or separate up to 16 with commas")
	f.Var(commaFlag{&p.KeepHeaders, ""}, "keep-header", "also store the request header of this `name`, which a replay then sends; one with credentials is refused; repeat it, or separate up to 16 with commas")
	f.BoolVar(&p.EngineMetrics, "engine-metrics", false, engineMetricsUsage)
	sizeVar(f, &p.MaxSize, "max-size", 10<<30, "delete the oldest segments, shipped or not, to keep the folder at this size; 0 is no limit")
	durationVar(f, &p.MaxAge, "max-age", 0, "delete segments older than this, such as 7d (default no limit)")
	f.StringVar(&p.ship, "ship", "", "upload each sealed segment, and the last at shutdown, to this `URL`, as s3://bucket/prefix")
	durationVar(f, &p.shipEvery, "ship-every", s3.SealEvery, "with --ship, seal a segment after this long; longer ones store a conversation's history less often")
	sizeVar(f, &p.Buffer, "buffer", proxy.DefaultBuffer, "use this much memory for recording; bodies that do not fit go to a temporary file")
	sizeVar(f, &p.MaxBody, "max-body", proxy.DefaultMaxBody, "answer 413 to a larger request body")
	durationVar(f, &p.ClientTimeout, "client-timeout", proxy.DefaultClientTimeout, "the longest wait for a request's head, and pause in its body; a connection may idle four times as long")
	durationVar(f, &p.Drain, "drain", 25*time.Second, "give the streams in flight this long to finish after SIGTERM or Ctrl-C")
	f.StringVar(&p.tlsCert, "tls-cert", "", "serve TLS with the certificate chain in this PEM `file`; SIGHUP reads it and the key again")
	f.StringVar(&p.tlsKey, "tls-key", "", "the PEM `file` with the key of --tls-cert")
	f.StringVar(&p.UpstreamCA, "upstream-ca", "", "trust only the authorities in this PEM `file` for an https engine (default the system's)")
	setHelp(cmd, "reference/proxy.md", common("upstream listen capture admin label"),
		flagGroup{"What is recorded", "record shape-key-file sample keep-header keep-credentials engine-metrics"},
		flagGroup{"Storage", "max-size max-age ship ship-every buffer"},
		flagGroup{"Connections", "max-body client-timeout drain websocket tls-cert tls-key upstream-ca"})
	return cmd
}

// flagsFromEnv sets each flag that was not given from its TOKENTAPE_ variable.
// An empty variable counts as unset.
func flagsFromEnv(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(f *pflag.Flag) {
		name := "TOKENTAPE_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
		if value := strings.TrimSpace(os.Getenv(name)); value != "" && !f.Changed && err == nil {
			if invalid := f.Value.Set(value); invalid != nil {
				err = usageErrorf("%s=%s: %w", name, value, explainValueError(f, invalid))
			}
		}
	})
	return err
}

// A commaFlag is repeatable and takes lists, so that one variable can hold several items.
type commaFlag struct {
	items *[]string
	// mark is in each item. A part without it belongs to the one before, comma and all.
	mark string
}

func (c commaFlag) Type() string   { return "string" }
func (c commaFlag) String() string { return strings.Join(*c.items, ",") }

func (c commaFlag) Set(list string) error {
	for i, part := range strings.Split(list, ",") {
		if i > 0 && !strings.Contains(part, c.mark) {
			(*c.items)[len(*c.items)-1] += "," + part
		} else {
			*c.items = append(*c.items, part)
		}
	}
	return nil
}

func (p *proxyFlags) check() error {
	switch {
	case p.Upstream == "":
		return usageErrorf("name the engine with --upstream URL or TOKENTAPE_UPSTREAM")
	case p.Capture == "" || strings.Contains(p.Capture, "://"):
		return usageErrorf("--capture must be a local folder; --ship copies it to object storage")
	case !(p.Sample > 0 && p.Sample <= 1):
		return usageErrorf("--sample must be above 0 and at most 1, such as 0.1 for a tenth")
	case p.Buffer < 1<<20:
		return usageErrorf("--buffer must be at least 1MiB")
	case p.MaxBody == 0 || p.ClientTimeout == 0:
		return usageErrorf("--max-body and --client-timeout must be above 0")
	case p.shipEvery < time.Second:
		return usageErrorf("--ship-every must be at least 1s")
	case (p.tlsCert == "") != (p.tlsKey == ""):
		return usageErrorf("--tls-cert and --tls-key go together")
	case p.KeepCredentials && p.record == "shape":
		return usageErrorf("--keep-credentials needs --record full; a shape holds none")
	case p.shapeKeyFile != "" && p.record != "shape":
		return usageErrorf("--shape-key-file needs --record shape; without it, whole prompts are stored")
	}
	if _, err := identity.NewRules(p.Labels, p.KeepHeaders, query.IsField); err != nil {
		return usageErrorf("%w", err)
	}
	url, err := upstream.ParseURL(p.Upstream)
	switch {
	case err != nil:
		return usageErrorf("--upstream: %w", err)
	case p.UpstreamCA != "" && url.Scheme != "https":
		return usageErrorf("--upstream-ca needs an https:// upstream")
	case listensAt(p.listen, url.Hostname(), url.Port()):
		return usageErrorf("--upstream is the proxy's own address, %s; move the proxy with --listen", p.listen)
	}
	return nil
}

// listensAt catches the common ways to point the proxy at itself. The others
// show at the first request.
func listensAt(listen, host, port string) bool {
	ownHost, ownPort, _ := net.SplitHostPort(listen)
	local := []string{"", "0.0.0.0", "::", "localhost", "127.0.0.1"}
	return port != "" && port == ownPort && (host == ownHost || slices.Contains(local, host) && slices.Contains(local, ownHost))
}

func (p *proxyFlags) readKeys() (err error) {
	if p.tlsCert != "" {
		p.certificate = &certificate{certFile: p.tlsCert, keyFile: p.tlsKey}
		if err := p.certificate.load(); err != nil {
			return err
		}
		p.TLS = &tls.Config{GetCertificate: p.certificate.get}
	}
	if p.record == "shape" {
		p.ShapeKey, err = shapeKey(p.shapeKeyFile)
	}
	return err
}
