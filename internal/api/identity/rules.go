package identity

import (
	"fmt"
	"net/textproto"
	"regexp"
	"slices"
	"strings"

	"github.com/tokentape/tokentape/internal/api/credential"
)

const (
	maxRules      = 16 // of labels, and of kept headers
	maxHeaderName = 63
)

var (
	labelName  = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_.-]{0,62}$`)
	headerName = regexp.MustCompile(fmt.Sprintf("^[-!#$%%&'*+.^_`|~0-9A-Za-z]{1,%d}$", maxHeaderName))
	jsonPath   = regexp.MustCompile(`^[^.$\[\]\s][^.\[\]]*(\.[^.\[\]]+)*$`)

	// keyHeaders hold the credential that the source "key" stands for. The first counts.
	keyHeaders = []string{"authorization", "x-api-key", "api-key", "x-goog-api-key"}
	// hopHeaders are about one connection or the body's framing, and so cannot be sent again.
	hopHeaders = strings.Fields("host content-length transfer-encoding connection expect keep-alive proxy-connection te trailer upgrade")
)

// Rules say what to keep of requests beyond their ids. They are safe for concurrent use.
type Rules struct {
	labels     []labelRule
	textLabels []string
	// kept has the headers to store, by their names in lower case.
	kept map[string]string

	// headers has all names, in lower case, that are read. initials has a bit for the
	// first letter of each, by its length, which spares most lines the map.
	headers  map[string]string
	initials [maxHeaderName + 1]uint32
	// members are the top-level members of a body that are read.
	members []string
}

// A labelRule has one of header, path, text and key.
type labelRule struct {
	name         string
	header, text string
	path         []string
	key          bool
}

// NoRules keeps only ids.
var NoRules, _ = NewRules(nil, nil, nil)

// NewRules reads labels of the form NAME=SOURCE and the names of headers to keep.
// isField tells the names that a label may not have.
func NewRules(labels, keepHeaders []string, isField func(name string) bool) (*Rules, error) {
	if max(len(labels), len(keepHeaders)) > maxRules {
		return nil, fmt.Errorf("--label and --keep-header can each be given at most %d times", maxRules)
	}
	r := &Rules{kept: map[string]string{}, headers: map[string]string{}, members: []string{previousMember}}
	r.read(RequestIDHeader, "")
	r.read(traceHeader, "")
	for _, p := range places {
		r.read(p.header, p.member)
	}
	for _, spec := range labels {
		if err := r.addLabel(spec, isField); err != nil {
			return nil, fmt.Errorf("--label %w", err)
		}
	}
	for _, name := range keepHeaders {
		lower, err := storableHeader(name)
		switch {
		case err != nil:
			return nil, fmt.Errorf("--keep-header: %w", err)
		case slices.Contains(hopHeaders, lower):
			return nil, fmt.Errorf("--keep-header: %s is about one connection, so a replay could not send it; --label NAME=header:%[1]s stores its value", name)
		}
		r.kept[lower] = textproto.CanonicalMIMEHeaderKey(lower)
		r.read(lower, "")
	}
	if len(labels)+len(keepHeaders) > 0 {
		for _, name := range keyHeaders {
			r.read(name, "")
		}
	}
	return r, nil
}

// TextLabels names the labels that take nothing from a request. The slice is shared.
func (r *Rules) TextLabels() []string { return r.textLabels }

// read notes a header or a member, whichever is not empty.
func (r *Rules) read(header, member string) {
	if header != "" {
		r.headers[header] = header
		r.initials[len(header)] |= initial(header[0])
	} else if !slices.Contains(r.members, member) {
		r.members = append(r.members, member)
	}
}

// initial gives a letter the same bit in either case.
func initial(c byte) uint32 { return 1 << (c % 32) }

func (r *Rules) addLabel(spec string, isField func(string) bool) (err error) {
	name, source, ok := strings.Cut(spec, "=")
	name, source = strings.TrimSpace(name), strings.TrimSpace(source)
	switch {
	case !ok:
		return fmt.Errorf("%.40q: want NAME=SOURCE, such as tenant=header:X-Tenant", spec)
	case !labelName.MatchString(name):
		return fmt.Errorf("%.40q: a name begins with a letter, and has up to 63 letters, digits, dots, dashes and underscores", name)
	case isField(strings.ToLower(name)):
		return fmt.Errorf("%s: every exchange has a field of that name; pick another, such as my_%[1]s", name)
	case slices.ContainsFunc(r.labels, func(l labelRule) bool { return strings.EqualFold(l.name, name) }):
		return fmt.Errorf("%s: that name is given twice", name)
	}
	l := labelRule{name: name}
	kind, argument, _ := strings.Cut(source, ":")
	switch kind, argument = strings.ToLower(kind), strings.TrimSpace(argument); {
	case kind == "header":
		if l.header, err = storableHeader(argument); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		r.read(l.header, "")
	case kind == "body":
		if !jsonPath.MatchString(argument) {
			return fmt.Errorf("%s: %.80q is not a path such as user, metadata.team or messages.0.role", name, argument)
		}
		if l.path = strings.Split(argument, "."); credential.IsAt(l.path) {
			return fmt.Errorf("%s: %s holds a credential, which is never stored", name, argument)
		}
		r.read("", l.path[0])
	case kind == "text":
		if l.text = argument; l.text == "" || l.text != labelValue(l.text) {
			return fmt.Errorf("%s: a text has from 1 to %d bytes, and no control characters", name, maxLabelValue)
		}
		r.textLabels = append(r.textLabels, name)
	case strings.EqualFold(source, "key"):
		l.key = true
	default:
		return fmt.Errorf("%s: the source must be header:NAME, body:PATH, text:VALUE or key", name)
	}
	r.labels = append(r.labels, l)
	return nil
}

// storableHeader returns a name in lower case. It never quotes a bad one, which
// may be a whole line with a key in it.
func storableHeader(name string) (string, error) {
	switch name = strings.TrimSpace(name); {
	case !headerName.MatchString(name):
		return "", fmt.Errorf("want a header's name alone, of up to %d letters, digits and dashes", maxHeaderName)
	case credential.IsHeader(name):
		return "", fmt.Errorf("%s may carry a credential, which is never stored; --label NAME=key tells API keys apart by a hash", name)
	}
	return strings.ToLower(name), nil
}
