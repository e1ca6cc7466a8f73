package upstream

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/api/basepath"
)

// An address is where an engine is.
type address struct {
	host       string
	hostHeader string
	dial       string
	prefix     string
	// joined is nil if the prefix goes before every target.
	joined *basepath.Path
	tls    *tls.Config // nil for http
}

// ParseURL checks a base URL. One without a scheme is taken for http.
func ParseURL(baseURL string) (*url.URL, error) {
	baseURL = strings.TrimSpace(baseURL)
	if !strings.Contains(baseURL, "://") {
		baseURL = "http://" + baseURL
	}
	u, err := url.Parse(baseURL)
	// No message quotes the URL, which may hold a password.
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("the engine's URL must look like http://127.0.0.1:8000 or https://engine.example")
	}
	if u.User != nil || u.RawQuery != "" {
		return nil, errors.New("the engine's URL may hold no user, password or query; credentials go in a header")
	}
	if _, err := strconv.ParseUint(cmp.Or(u.Port(), "0"), 10, 16); err != nil {
		return nil, fmt.Errorf("the engine's URL has port %s, but ports end at 65535", u.Port())
	}
	return u, nil
}

func parseAddress(baseURL string, o Options) (address, error) {
	u, err := ParseURL(baseURL)
	if err != nil {
		return address{}, err
	}
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	a := address{
		host: u.Host, hostHeader: cmp.Or(o.Host, u.Host),
		dial: net.JoinHostPort(u.Hostname(), port),
		// SDKs want a base URL that ends in /v1, but our targets bring their own.
		prefix: strings.TrimSuffix(strings.TrimRight(u.EscapedPath(), "/"), "/v1"),
	}
	if o.JoinAsSDK {
		a.joined = new(basepath.Parse(u.EscapedPath()))
		a.prefix = a.joined.String()
	}
	if u.Scheme == "http" {
		return a, nil
	}
	a.tls = &tls.Config{
		ServerName:         u.Hostname(),
		NextProtos:         []string{"http/1.1"},
		InsecureSkipVerify: o.Insecure,
		ClientSessionCache: tls.NewLRUClientSessionCache(1),
	}
	if o.CAFile != "" {
		pem, err := os.ReadFile(o.CAFile)
		if err != nil {
			return address{}, fmt.Errorf("reading the engine's CA: %w", err)
		}
		a.tls.RootCAs = x509.NewCertPool()
		if !a.tls.RootCAs.AppendCertsFromPEM(pem) {
			return address{}, fmt.Errorf("reading the engine's CA: %s holds no PEM certificate", o.CAFile)
		}
	}
	return a, nil
}

// URL returns the base URL as it was understood.
func (p *Pool) URL() string {
	if p.tls != nil {
		return "https://" + p.host + p.prefix
	}
	return "http://" + p.host + p.prefix
}

// Target undoes AppendRequestLine for a URL or absolute path that the engine gave
// as its own. It reports false for one that lies outside the base URL.
func (p *Pool) Target(location string) (target string, ok bool) {
	if target, ok = strings.CutPrefix(location, p.URL()); !ok {
		target, ok = strings.CutPrefix(location, p.prefix)
	}
	// To a browser, two slashes of either kind begin another host's name.
	return target, ok && strings.HasPrefix(target, "/") && strings.IndexAny(target[1:], "/\\\t") != 0
}

// TLSConfig returns the settings with which another client can reach the same
// engine, or nil for http.
func (p *Pool) TLSConfig() *tls.Config { return p.tls.Clone() }

// AppendRequestLine appends the request line and the Host line. The base URL's
// path, less a final /v1, goes before the target, unless Options.JoinAsSDK is set.
func (p *Pool) AppendRequestLine(dst []byte, method, target string) []byte {
	dst = append(append(dst, method...), ' ')
	prefix := p.prefix
	if p.joined != nil {
		prefix, target = p.joined.Join(target)
	}
	if target != "*" {
		dst = append(dst, prefix...)
	}
	dst = append(append(dst, target...), " HTTP/1.1\r\nHost: "...)
	return append(append(dst, p.hostHeader...), "\r\n"...)
}

// AppendHeaderAndBody appends what follows AppendRequestLine. Header is "Name: value\r\n"
// lines without Host and Content-Length. The caller vouches for it.
func AppendHeaderAndBody(dst []byte, method string, header, body []byte) []byte {
	dst = append(dst, header...)
	if len(body) > 0 || method != "GET" && method != "HEAD" {
		dst = strconv.AppendInt(append(dst, "Content-Length: "...), int64(len(body)), 10)
		dst = append(dst, "\r\n"...)
	}
	return append(append(dst, "\r\n"...), body...)
}
