package s3

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"gopkg.in/ini.v1"
)

// attempts covers an outage of a second or two. Longer outages are the
// caller's to handle.
const attempts = 5

func newClient() (*minio.Client, *http.Transport, error) {
	profile, err := readProfile()
	if err != nil {
		return nil, nil, err
	}
	setting := func(key string, variables ...string) string {
		return cmp.Or(firstSet(variables...), profile.Key(key).String())
	}
	custom := setting("endpoint_url", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
	endpoint, err := url.Parse(cmp.Or(custom, "https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" || strings.Trim(endpoint.Path, "/") != "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, nil, errors.New("AWS_ENDPOINT_URL must be a scheme and a host, such as http://127.0.0.1:8333")
	}
	keys, err := findKeys()
	if err != nil {
		return nil, nil, err
	}
	// A store of one's own may be open to all. AWS is not asked without keys.
	if keys == nil && custom == "" {
		return nil, nil, errors.New("no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; for a store other than AWS, also AWS_ENDPOINT_URL")
	}
	transport, err := newTransport(setting("ca_bundle", "AWS_CA_BUNDLE"))
	if err != nil {
		return nil, nil, err
	}
	client, err := minio.New(endpoint.Host, &minio.Options{
		Creds: keys, Secure: endpoint.Scheme == "https", Transport: transport, MaxRetries: attempts,
		Region: setting("region", "AWS_REGION", "AWS_DEFAULT_REGION"),
	})
	return client, transport, err
}

func firstSet(variables ...string) string {
	for _, name := range variables {
		if value := os.Getenv(name); value != "" {
			return value
		}
	}
	return ""
}

// readProfile returns the chosen profile of the AWS config file, which may be empty.
func readProfile() (*ini.Section, error) {
	home, _ := os.UserHomeDir() // without one there is no such file
	path := cmp.Or(os.Getenv("AWS_CONFIG_FILE"), filepath.Join(home, ".aws", "config"))
	file, err := ini.LoadSources(ini.LoadOptions{Loose: true, AllowNestedValues: true, SkipUnrecognizableLines: true}, path)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	if name := os.Getenv("AWS_PROFILE"); name != "" && name != "default" {
		return file.Section("profile " + name), nil
	}
	return file.Section("default"), nil
}

// findKeys looks where the AWS tools do, in their order, and returns nil if it
// finds none. It leaves out their last resort, the machine's metadata address:
// a role is used only if a variable names it.
func findKeys() (*credentials.Credentials, error) {
	if id, secret := os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"); id != "" || secret != "" {
		if id == "" || secret == "" {
			return nil, errors.New("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither")
		}
		return credentials.NewStaticV4(id, secret, os.Getenv("AWS_SESSION_TOKEN")), nil
	}
	if os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "" {
		return credentials.NewIAM(os.Getenv("AWS_ENDPOINT_URL_STS")), nil
	}
	keys := credentials.NewFileAWSCredentials("", "")
	value, err := keys.GetWithContext(nil)
	switch profile := os.Getenv("AWS_PROFILE"); {
	case err == nil && value.AccessKeyID != "":
		return keys, nil
	case firstSet("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI") != "":
		return credentials.NewIAM(""), nil
	case profile != "" && err != nil:
		return nil, fmt.Errorf("reading the AWS profile %q: %w", profile, err)
	}
	return nil, nil
}

func newTransport(caBundle string) (*http.Transport, error) {
	transport, err := minio.DefaultTransport(true)
	if err != nil || caBundle == "" {
		return transport, err
	}
	pem, err := os.ReadFile(caBundle)
	if err != nil {
		return nil, fmt.Errorf("reading AWS_CA_BUNDLE: %w", err)
	}
	transport.TLSClientConfig.RootCAs = x509.NewCertPool()
	if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("AWS_CA_BUNDLE: %s holds no PEM certificate", caBundle)
	}
	return transport, nil
}
