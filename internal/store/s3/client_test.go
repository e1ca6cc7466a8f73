package s3

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// stub lists one object with the given key, hands out keys as a container's
// agent does, and sends each listing's Authorization header.
func stub(key string, signatures chan<- string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/keys" {
			fmt.Fprint(w, `{"AccessKeyId":"CONTAINER","SecretAccessKey":"s","Token":"t","Expiration":"2999-01-01T00:00:00Z"}`)
			return
		}
		signatures <- r.Header.Get("Authorization")
		fmt.Fprintf(w, `<ListBucketResult><Contents><Key>%s</Key></Contents></ListBucketResult>`, key)
	}
}

func setFile(t *testing.T, variable, text string) {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	t.Setenv(variable, path)
}

func unset(t *testing.T, variables ...string) {
	for _, name := range variables {
		t.Setenv(name, "")
	}
}

func TestWhereSettingsComeFrom(t *testing.T) {
	signatures := make(chan string, 1)
	plain, secure := httptest.NewServer(stub("x/a", signatures)), httptest.NewTLSServer(stub("x/a", signatures))
	defer plain.Close()
	defer secure.Close()
	noKeys := func(t *testing.T) { unset(t, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY") }
	for name, c := range map[string]struct {
		arrange     func(*testing.T)
		key, region string
	}{
		"variables": {func(*testing.T) {}, "test-access-key", "us-east-1"},
		"profile": {func(t *testing.T) {
			noKeys(t)
			unset(t, "AWS_REGION")
			t.Setenv("AWS_PROFILE", "work")
			setFile(t, "AWS_SHARED_CREDENTIALS_FILE", "[default]\naws_access_key_id=HOME\naws_secret_access_key=s\n[work]\naws_access_key_id = WORK\naws_secret_access_key = s\n")
			setFile(t, "AWS_CONFIG_FILE", "[profile work]\r\nregion = eu-north-1\r\ns3 =\r\n  addressing_style = path\r\n")
		}, "WORK", "eu-north-1"},
		"container": {func(t *testing.T) {
			noKeys(t)
			t.Setenv("AWS_CONTAINER_CREDENTIALS_FULL_URI", plain.URL+"/keys")
		}, "CONTAINER", "us-east-1"},
		"private CA": {func(t *testing.T) {
			t.Setenv("AWS_ENDPOINT_URL_S3", secure.URL)
			setFile(t, "AWS_CA_BUNDLE", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})))
		}, "test-access-key", "us-east-1"},
		"open store": {noKeys, "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			testenv.UseS3(t, plain.URL)
			c.arrange(t)
			must(t, openPrefix(t, "x").Check(t.Context()))
			if got := <-signatures; (got == "") != (c.key == "") || !strings.Contains(got, c.key) || !strings.Contains(got, c.region) {
				t.Errorf("signed %q", got)
			}
		})
	}
}

// Open makes no request, so none of these reaches anything.
func TestBadSettings(t *testing.T) {
	for want, arrange := range map[string]func(*testing.T){
		"no credentials":      func(t *testing.T) { unset(t, "AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY") },
		"set both":            func(t *testing.T) { unset(t, "AWS_SECRET_ACCESS_KEY") },
		"a scheme and a host": func(t *testing.T) { t.Setenv("AWS_ENDPOINT_URL", "127.0.0.1:8333") },
		"no PEM certificate":  func(t *testing.T) { setFile(t, "AWS_CA_BUNDLE", "text") },
		`profile "typo"`: func(t *testing.T) {
			unset(t, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
			t.Setenv("AWS_PROFILE", "typo")
		},
	} {
		t.Run(want, func(t *testing.T) {
			testenv.UseS3(t, "http://127.0.0.1:8333")
			arrange(t)
			_, err := Open("s3://tapes/x")
			wantError(t, err, want)
		})
	}
	_, err := Open("s3:///x")
	wantError(t, err, "want s3://bucket/prefix")
}

func TestAKeyCannotLeaveTheFolder(t *testing.T) {
	server := httptest.NewServer(stub("x/../../outside.seg", make(chan string, 2)))
	defer server.Close()
	testenv.UseS3(t, server.URL)
	_, err := openPrefix(t, "x").Download(t.Context(), t.TempDir(), time.Time{}, time.Time{})
	wantError(t, err, "cannot be a file here")
}
