package s3

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// openAt returns a Prefix whose every connection, to whatever host, goes to store.
func openAt(t *testing.T, store http.HandlerFunc) *Prefix {
	server := httptest.NewServer(store)
	t.Cleanup(server.Close)
	p := openPrefix(t, "x")
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", server.Listener.Addr().String())
	}
	p.client.transport.Proxy, p.client.transport.DialContext, p.client.transport.DialTLSContext = nil, dial, dial
	return p
}

const emptyListing = `<ListBucketResult></ListBucketResult>`

func TestHostNames(t *testing.T) {
	const bucket = testenv.Bucket
	for _, c := range []struct{ endpoint, config, want string }{
		{"", "", bucket + ".s3.us-east-1.amazonaws.com/"},
		{"", "use_dualstack_endpoint = true", bucket + ".s3.dualstack.us-east-1.amazonaws.com/"},
		{"https://s3.dualstack.us-east-1.amazonaws.com", "", bucket + ".s3.dualstack.us-east-1.amazonaws.com/"},
		{"", "s3 =\n  addressing_style = path", "s3.us-east-1.amazonaws.com/" + bucket + "/"},
		{"http://store.invalid", "", "store.invalid/" + bucket + "/"},
		{"http://store.invalid", "s3 =\r\n  max_queue_size = 9\r\n  addressing_style = virtual\r", bucket + ".store.invalid/"},
		{"http://127.0.0.1:9", "s3 =\n  addressing_style = virtual", "127.0.0.1:9/" + bucket + "/"},
	} {
		testenv.UseS3(t, c.endpoint)
		unset(t, "AWS_USE_DUALSTACK_ENDPOINT")
		setFile(t, "AWS_CONFIG_FILE", "[default]\n"+c.config+"\n")
		asked := make(chan string, 1)
		must(t, openAt(t, func(w http.ResponseWriter, r *http.Request) {
			asked <- r.Host + r.URL.Path
			fmt.Fprint(w, emptyListing)
		}).Check(t.Context()))
		if got := <-asked; got != c.want {
			t.Errorf("%q with %q: asked %s, want %s", c.endpoint, c.config, got, c.want)
		}
	}
}

func TestFollowsTheBucketsRegion(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "a"), []byte("a"), 0o600))
	for how, redirect := range map[string]func(http.ResponseWriter){
		"header": func(w http.ResponseWriter) {
			w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
			w.WriteHeader(http.StatusMovedPermanently)
			fmt.Fprint(w, `<Error><Code>PermanentRedirect</Code></Error>`)
		},
		"body": func(w http.ResponseWriter) {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, `<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-north-1</Region></Error>`)
		},
	} {
		for name, call := range map[string]func(*Prefix) error{
			"check":  func(p *Prefix) error { return p.Check(t.Context()) },
			"list":   func(p *Prefix) error { _, err := p.list(t.Context(), ""); return err },
			"get":    func(p *Prefix) error { return p.get(t.Context(), "x/a", io.Discard) },
			"create": func(p *Prefix) error { return p.Create(t.Context(), "a", []byte("a")) },
			"upload": func(p *Prefix) error { return p.Upload(t.Context(), dir) },
		} {
			t.Run(how+"/"+name, func(t *testing.T) {
				testenv.UseS3(t, "")
				wrong := make(chan bool, 10)
				p := openAt(t, func(w http.ResponseWriter, r *http.Request) {
					if !strings.Contains(r.Host, ".eu-north-1.") || !strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/") {
						wrong <- true
						redirect(w)
						return
					}
					w.Header().Set("Last-Modified", "Mon, 02 Jan 2006 15:04:05 GMT")
					fmt.Fprint(w, emptyListing)
				})
				must(t, call(p))
				if must(t, call(p)); len(wrong) != 1 {
					t.Errorf("%d requests went to the wrong region", len(wrong))
				}
			})
		}
	}
}

func TestFailedCredentialSourceIsNamed(t *testing.T) {
	const local = "http://127.0.0.1:9"
	for name, c := range map[string]struct {
		arrange func(*testing.T)
		want    string
	}{
		"process": {func(t *testing.T) {
			setFile(t, "AWS_CONFIG_FILE", "[default]\ncredential_process = "+filepath.Join(t.TempDir(), "missing")+" keys\n")
		}, `credentials from the AWS profile "default"`},
		"half a key": {func(t *testing.T) {
			setFile(t, "AWS_SHARED_CREDENTIALS_FILE", "[default]\naws_access_key_id = A\n")
		}, `credentials from the AWS profile "default"`},
		"role": {func(t *testing.T) { setFile(t, "AWS_CONFIG_FILE", "[default]\nrole_arn = r\n") }, "role_arn is not assumed"},
		"web identity": {func(t *testing.T) {
			setFile(t, "AWS_WEB_IDENTITY_TOKEN_FILE", "token")
			t.Setenv("AWS_ENDPOINT_URL_STS", local)
		}, "credentials from AWS_WEB_IDENTITY_TOKEN_FILE"},
		"container": {func(t *testing.T) { t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", local) }, "credentials from the container's agent"},
		"none":      {func(*testing.T) {}, "no credentials were found"},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.UseS3(t, local)
			unset(t, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
			c.arrange(t)
			_, err := Open("s3://tapes/x")
			if err == nil {
				err = openAt(t, func(w http.ResponseWriter, _ *http.Request) {
					w.WriteHeader(http.StatusForbidden)
					fmt.Fprint(w, `<Error><Code>AccessDenied</Code><Message>Access Denied</Message></Error>`)
				}).Check(t.Context())
			}
			wantError(t, err, c.want)
		})
	}
}
