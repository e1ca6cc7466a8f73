// Package upstream holds the connections to one engine, writes requests to them
// and reads the replies with the time at which each piece arrived.
//
// It never sends a request twice, follows no redirect and sets no limit on the
// number of connections.
//
//	conn, err := pool.Get(ctx)
//	...
//	defer conn.Release()
//	conn.Send(AppendHeaderAndBody(pool.AppendRequestLine(nil, "POST", target), "POST", header, body))
//	end, err := conn.Receive("POST", receiver)
package upstream

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tokentape/tokentape/internal/wire/socket"
)

const (
	connectTimeout = 10 * time.Second
	// Engines close idle connections, most after 5 s and gunicorn after 2 s. We
	// close first, so that their close does not cross a request.
	maxIdle = 1800 * time.Millisecond
	// llama.cpp promises keep-alive and then closes after every stream. A rest
	// lets that close arrive before the connection is checked.
	restAfterStream = 250 * time.Millisecond
)

// Options configure a Pool. The zero value trusts the system's CAs, waits for
// ever and reads each chunk as it arrives.
type Options struct {
	// Host, if set, is sent as the Host header in place of the URL's.
	Host string
	// JoinAsSDK joins the base URL's path to each target by the rules of package
	// basepath. A proxy leaves it off, so that its clients' targets stay whole.
	JoinAsSDK bool
	// CAFile is a PEM file with the only CAs to trust.
	CAFile string
	// Insecure accepts any certificate.
	Insecure bool
	// Timeout fails a request with ErrTimeout once the engine has neither taken
	// nor sent a byte for this long. It also bounds connecting, with the handshake.
	Timeout time.Duration
	// Batch lets chunks wait up to a millisecond, so that many are read in one
	// wake-up. It applies only where the kernel has stamped them.
	Batch bool
	// Control is that of net.Dialer. It can refuse a new socket.
	Control func(network, address string, c syscall.RawConn) error
}

// A Pool holds the connections to one engine. It is safe for concurrent use.
type Pool struct {
	address
	timeout  time.Duration
	batch    bool
	dialer   net.Dialer
	loops    []*socket.Loop
	nextLoop atomic.Uint32

	mu             sync.Mutex
	ready, resting []idleConn // oldest first
	sweeper        *time.Timer
	closed         bool
}

type idleConn struct {
	*socket.Conn
	since time.Time
}

// NewPool returns a Pool for an http or https base URL. It connects to nothing.
func NewPool(baseURL string, o Options) (*Pool, error) {
	a, err := parseAddress(baseURL, o)
	if err != nil {
		return nil, err
	}
	p := &Pool{address: a, timeout: o.Timeout, batch: o.Batch, dialer: net.Dialer{Control: o.Control}}
	var pause time.Duration
	if o.Batch {
		pause = time.Millisecond
	}
	// One loop reads about 100,000 chunks a second, and the fewer loops there
	// are, the more chunks share a wake-up.
	for range min(1+runtime.GOMAXPROCS(0)/8, 8) {
		loop, err := socket.NewLoop(pause)
		if err != nil {
			p.Close()
			return nil, err
		}
		p.loops = append(p.loops, loop)
	}
	return p, nil
}

// Get returns a connection for one request: an idle one, or else a new one. The
// context bounds only the connecting.
func (p *Pool) Get(ctx context.Context) (*Conn, error) {
	if c := p.takeIdle(); c != nil {
		return c, nil
	}
	began := time.Now()
	sock, err := p.connect(ctx)
	if err != nil {
		return nil, err
	}
	return &Conn{Connect: time.Since(began), pool: p, sock: sock}, nil
}

// takeIdle returns an open connection for one request, or nil if none is idle.
func (p *Pool) takeIdle() *Conn {
	for {
		idle, ok := p.pop()
		if !ok {
			return nil
		}
		if time.Since(idle.since) < maxIdle && idle.Quiet() {
			return &Conn{pool: p, sock: idle.Conn}
		}
		idle.Close()
	}
}

// Warm opens connections until n are idle. They are kept for a little under two
// seconds.
func (p *Pool) Warm(ctx context.Context, n int) error {
	p.mu.Lock()
	missing := n - len(p.ready)
	p.mu.Unlock()
	group, ctx := errgroup.WithContext(ctx)
	// More at once would overflow a small listen queue, which costs a second.
	group.SetLimit(32)
	for range missing {
		group.Go(func() error {
			sock, err := p.connect(ctx)
			if err == nil {
				p.put(sock, false)
			}
			return err
		})
	}
	return group.Wait()
}

func (p *Pool) connect(ctx context.Context) (*socket.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, min(connectTimeout, cmp.Or(p.timeout, connectTimeout)))
	defer cancel()
	tcp, err := p.dialer.DialContext(ctx, "tcp", p.dial)
	if err != nil {
		return nil, err
	}
	sock := socket.New(tcp)
	if p.tls != nil {
		if err := sock.Handshake(ctx, tls.Client, p.tls); err != nil {
			sock.Close()
			return nil, fmt.Errorf("TLS handshake with %s: %w", p.dial, err)
		}
	}
	return sock, nil
}

// pop takes the connection that was used last, so that the others can expire.
func (p *Pool) pop() (idleConn, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	rested := olderThan(p.resting, restAfterStream)
	p.ready = append(p.ready, p.resting[:rested]...)
	p.resting = p.resting[rested:]
	if len(p.ready) == 0 {
		return idleConn{}, false
	}
	idle := p.ready[len(p.ready)-1]
	p.ready = slices.Delete(p.ready, len(p.ready)-1, len(p.ready))
	return idle, true
}

func olderThan(conns []idleConn, age time.Duration) (n int) {
	for n < len(conns) && time.Since(conns[n].since) >= age {
		n++
	}
	return n
}

func (p *Pool) put(sock *socket.Conn, rest bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch idle := (idleConn{sock, time.Now()}); {
	case p.closed:
		sock.Close()
		return
	case rest:
		p.resting = append(p.resting, idle)
	default:
		p.ready = append(p.ready, idle)
	}
	if p.sweeper == nil {
		p.sweeper = time.AfterFunc(maxIdle, p.sweep)
	}
}

// sweep closes what has expired, and runs again for as long as anything is idle.
func (p *Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.expire(maxIdle)
	if len(p.ready)+len(p.resting) == 0 {
		p.sweeper = nil
		return
	}
	p.sweeper.Reset(maxIdle / 4)
}

func (p *Pool) expire(age time.Duration) {
	closeIfOld := func(idle idleConn) bool {
		old := time.Since(idle.since) >= age
		if old {
			idle.Close()
		}
		return old
	}
	p.ready = slices.DeleteFunc(p.ready, closeIfOld)
	p.resting = slices.DeleteFunc(p.resting, closeIfOld)
}

// Close closes the idle connections. Every Receive must have returned.
func (p *Pool) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	p.closed = true
	p.expire(0)
	if p.sweeper != nil {
		p.sweeper.Stop()
	}
	for _, loop := range p.loops {
		loop.Close()
	}
}
