package hub

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
)

// The reasons for which the Hub, or the cache in its place, gives nothing.
var (
	errNoRepo      = errors.New("no such repository on the Hub")
	errNoRevision  = errors.New("no such revision on the Hub")
	ErrNoFile      = errors.New("no such file on the Hub")
	errGated       = errors.New("the repository is gated")
	errBadToken    = errors.New("the Hub refused the token")
	errRateLimited = errors.New("the Hub's rate limit was reached")
	ErrOffline     = errors.New("not in the cache, and HF_HUB_OFFLINE forbids a download")
	ErrUnreachable = errors.New("cannot reach the Hub")
)

// A statusError is an answer that none of the named errors explains.
type statusError struct {
	status  int
	message string
}

func (e *statusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("the Hub answered %d %s: %s", e.status, http.StatusText(e.status), e.message), ": ")
}

// responseError explains an answer of 400 or above.
func (c *Client) responseError(resp *http.Response) error {
	code, message := resp.Header.Get("X-Error-Code"), resp.Header.Get("X-Error-Message")
	unauthorized := resp.StatusCode == http.StatusUnauthorized
	switch {
	case code == "GatedRepo" && c.Token == "":
		return fmt.Errorf("%w: accept its terms on its page at %s, then set HF_TOKEN", errGated, c.publicEndpoint())
	case code == "GatedRepo":
		return fmt.Errorf("%w, and this token's account has no access: ask for it on its page at %s", errGated, c.publicEndpoint())
	case code == "RevisionNotFound":
		return errNoRevision
	case code == "EntryNotFound":
		return ErrNoFile
	case unauthorized && c.Token != "" && strings.Contains(strings.ToLower(message), "invalid credentials"):
		return fmt.Errorf("%w: check HF_TOKEN", errBadToken)
	// The Hub does not tell a stranger whether a repository is missing or private.
	case code == "RepoNotFound" || unauthorized:
		return fmt.Errorf("%w: check the spelling; a private one needs HF_TOKEN with access to it", errNoRepo)
	case resp.StatusCode == http.StatusNotFound:
		return ErrNoFile
	case resp.StatusCode == http.StatusTooManyRequests && c.Token == "":
		return fmt.Errorf("%w: try again later, or set HF_TOKEN for a higher one", errRateLimited)
	case resp.StatusCode == http.StatusTooManyRequests:
		return fmt.Errorf("%w: try again later", errRateLimited)
	}
	return &statusError{resp.StatusCode, message}
}

// isUnreachable says that the Hub gave no usable answer, so the cached one may be used.
func isUnreachable(err error) bool {
	status, ok := errors.AsType[*statusError](err)
	return errors.Is(err, ErrOffline) || errors.Is(err, ErrUnreachable) || errors.Is(err, errRateLimited) ||
		ok && (status.status >= http.StatusInternalServerError || status.status == http.StatusRequestTimeout)
}
