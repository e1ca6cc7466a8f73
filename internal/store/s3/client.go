package s3

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"

	"github.com/minio/minio-go/v7"
)

// attempts covers an outage of a second or two. Longer outages are the
// caller's to handle.
const attempts = 5

// A client is a minio.Client that moves to the bucket's region when told of it.
type client struct {
	host      string
	options   minio.Options
	dualStack bool
	transport *http.Transport
	current   atomic.Pointer[regionalClient]
}

type regionalClient struct {
	*minio.Client
	region string
}

func newClient() (*client, error) {
	profile, err := readProfile()
	if err != nil {
		return nil, err
	}
	setting := func(key string, variables ...string) string {
		return cmp.Or(firstSet(variables...), valueOf(profile, key))
	}
	custom := setting("endpoint_url", "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
	endpoint, err := url.Parse(cmp.Or(custom, "https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" || strings.Trim(endpoint.Path, "/") != "" || endpoint.Scheme != "http" && endpoint.Scheme != "https" {
		return nil, errors.New("AWS_ENDPOINT_URL must be a scheme and a host, such as http://127.0.0.1:8333")
	}
	lookup, err := bucketLookup(s3Setting(profile, "addressing_style"), endpoint)
	if err != nil {
		return nil, err
	}
	keys, err := findKeys(profile)
	if err != nil {
		return nil, err
	}
	// A store of one's own may be open to all. AWS is not asked without keys.
	if keys == nil && custom == "" {
		return nil, errors.New("no credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE; for a store other than AWS, also AWS_ENDPOINT_URL")
	}
	transport, err := newTransport(setting("ca_bundle", "AWS_CA_BUNDLE"))
	if err != nil {
		return nil, err
	}
	dualStack := cmp.Or(setting("use_dualstack_endpoint", "AWS_USE_DUALSTACK_ENDPOINT"), s3Setting(profile, "use_dualstack_endpoint"))
	c := &client{
		host: endpoint.Host, transport: transport,
		options:   minio.Options{Creds: keys, Secure: endpoint.Scheme == "https", Transport: transport, MaxRetries: attempts, BucketLookup: lookup},
		dualStack: strings.EqualFold(dualStack, "true") || strings.Contains(endpoint.Host, ".dualstack."),
	}
	return c, c.moveTo(setting("region", "AWS_REGION", "AWS_DEFAULT_REGION"))
}

func (c *client) moveTo(region string) error {
	options := c.options
	options.Region = region
	moved, err := minio.New(c.host, &options)
	if err != nil {
		return err
	}
	// minio-go's default is dual-stack names, which a VPC's private DNS may not cover.
	moved.SetS3EnableDualstack(c.dualStack)
	c.current.Store(&regionalClient{moved, region})
	return nil
}

// do makes a call, and makes it again if the store refuses it and names another
// region. minio-go never does so once a region is set, nor for a redirect.
func (c *client) do(call func(*minio.Client) error) error {
	used := c.current.Load()
	err := call(used.Client)
	reply, _ := errors.AsType[minio.ErrorResponse](err)
	misdirected := reply.StatusCode/100 == 3 || reply.StatusCode == http.StatusBadRequest
	if !misdirected || reply.Region == "" || reply.Region == used.region || c.moveTo(reply.Region) != nil {
		return err
	}
	return call(c.current.Load().Client)
}

func bucketLookup(style string, endpoint *url.URL) (minio.BucketLookupType, error) {
	switch style {
	case "", "auto":
		return minio.BucketLookupAuto, nil
	case "path":
		return minio.BucketLookupPath, nil
	case "virtual":
		// No name can go before an IP address.
		if net.ParseIP(endpoint.Hostname()) != nil {
			return minio.BucketLookupPath, nil
		}
		return minio.BucketLookupDNS, nil
	}
	return 0, fmt.Errorf("the AWS profile's addressing_style must be auto, path or virtual, not %q", style)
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
