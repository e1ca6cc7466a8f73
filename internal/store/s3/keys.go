package s3

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/minio/minio-go/v7/pkg/credentials"
	"gopkg.in/ini.v1"
)

// findKeys looks where the AWS tools do, in their order, and returns nil if it
// finds none. It leaves out their last resort, the machine's metadata address:
// a role is used only if a variable names it.
func findKeys(config *ini.Section) (*credentials.Credentials, error) {
	if id, secret := os.Getenv("AWS_ACCESS_KEY_ID"), os.Getenv("AWS_SECRET_ACCESS_KEY"); id != "" || secret != "" {
		if id == "" || secret == "" {
			return nil, errors.New("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither")
		}
		return credentials.NewStaticV4(id, secret, os.Getenv("AWS_SESSION_TOKEN")), nil
	}
	if os.Getenv("AWS_WEB_IDENTITY_TOKEN_FILE") != "" {
		return named("AWS_WEB_IDENTITY_TOKEN_FILE and AWS_ROLE_ARN", credentials.NewIAM(os.Getenv("AWS_ENDPOINT_URL_STS"))), nil
	}
	chosen := os.Getenv("AWS_PROFILE")
	name := cmp.Or(chosen, "default")
	stored, err := readINI("AWS_SHARED_CREDENTIALS_FILE", "credentials")
	if err != nil {
		return nil, err
	}
	source := fmt.Sprintf("the AWS profile %q", name)
	switch {
	case namesKeys(config) || namesKeys(stored.Section(name)):
		// Going on without them would end in the store's "Access Denied".
		keys := named(source, credentials.NewFileAWSCredentials("", ""))
		_, err := keys.GetWithContext(nil)
		return keys, err
	case firstSet("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "AWS_CONTAINER_CREDENTIALS_FULL_URI") != "":
		return named("the container's agent (AWS_CONTAINER_CREDENTIALS_*)", credentials.NewIAM("")), nil
	case config.HasKey("role_arn"):
		return nil, &keysError{source, errors.New(`its role_arn is not assumed; run eval "$(aws configure export-credentials --format env)" first`)}
	case chosen != "" && len(config.Keys())+len(stored.Section(name).Keys()) == 0:
		return nil, &keysError{source, errors.New("there is no such profile")}
	}
	return nil, nil
}

// namesKeys reports whether a profile holds keys or says where to get them.
func namesKeys(profile *ini.Section) bool {
	return slices.ContainsFunc(
		[]string{"aws_access_key_id", "aws_secret_access_key", "credential_process", "sso_session", "sso_start_url", "sso_role_name"},
		func(key string) bool { return valueOf(profile, key) != "" })
}

// A keysError is the failure of a source of credentials. The store was not asked.
type keysError struct {
	source string
	err    error
}

func (e *keysError) Error() string {
	return "getting credentials from " + e.source + ": " + e.err.Error()
}
func (e *keysError) Unwrap() error { return e.err }

// A namedSource says which source failed, since a token service's refusal reads
// like the store's own.
type namedSource struct {
	name string
	keys *credentials.Credentials
}

func named(name string, keys *credentials.Credentials) *credentials.Credentials {
	return credentials.New(namedSource{name, keys})
}

func (s namedSource) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	value, err := s.keys.GetWithContext(cc)
	if err == nil && value.AccessKeyID == "" {
		s.keys.Expire()
		err = errors.New("it gave no access key")
	}
	if err != nil {
		return value, &keysError{s.name, err}
	}
	return value, nil
}

func (s namedSource) Retrieve() (credentials.Value, error) { return s.RetrieveWithCredContext(nil) }
func (s namedSource) IsExpired() bool                      { return s.keys.IsExpired() }
