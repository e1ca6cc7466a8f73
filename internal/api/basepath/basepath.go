// Package basepath joins the path of a base URL to a request's target, the way
// that a user of the SDKs expects. The proxy does not use it: it relays targets
// as they came.
package basepath

import (
	"regexp"
	"slices"
	"strings"
)

const versionPattern = `/v\d+(?:(?:alpha|beta)\d*)?(?:/openai)?`

var (
	finalVersion = regexp.MustCompile(versionPattern + `$`)
	// openAIRoute matches a version and what OpenAI's SDKs put after a base URL.
	openAIRoute = regexp.MustCompile(versionPattern + `(/(?:chat/completions|completions|responses|embeddings|audio/\w+)/?(?:\?|$))`)
)

// A Path is the path of a base URL. The zero value is that of a bare host.
type Path struct {
	whole string
	// root is whole without its final version, if it has one.
	root string
}

// Parse takes a URL's escaped path.
func Parse(path string) Path {
	path = strings.TrimRight(path, "/")
	return Path{path, finalVersion.ReplaceAllString(path, "")}
}

// String returns the path without a final slash.
func (p Path) String() string { return p.whole }

// Root is where an engine has the routes that belong to no version, such as /metrics.
func (p Path) Root() string { return p.root }

// Join returns what to request for a target, in two parts so that a sender need
// not allocate. Together they are no longer than the path and the target.
func (p Path) Join(target string) (prefix, rest string) {
	version := p.whole[len(p.root):]
	switch {
	case target == "":
		return p.whole, ""
	case under(target, p.whole):
		return "", target
	case version == "":
		return p.whole, target
	}
	if m := openAIRoute.FindStringSubmatchIndex(target); m != nil && target[m[0]:m[2]] != version {
		return p.whole, target[m[2]:]
	}
	path, _, _ := strings.Cut(target, "?")
	switch {
	case p.root != "" && under(target, p.root):
		return "", target
	// Of the routes recorded without a version, /completions and /embeddings are
	// also llama.cpp's own APIs, and stay where they are.
	case version == "/v1" && slices.Contains([]string{"/chat/completions", "/responses"}, path):
		return p.whole, target
	case version == "/v1", under(target, version):
		return p.root, target
	// Anthropic's SDKs add the version themselves.
	case under(target, "/v1") && !strings.HasPrefix(path, "/v1/messages"):
		return p.whole, target[len("/v1"):]
	}
	return p.whole, target
}

func under(target, folder string) bool {
	rest, ok := strings.CutPrefix(target, folder)
	return ok && strings.HasPrefix(rest, "/")
}
