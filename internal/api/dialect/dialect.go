package dialect

import (
	"strings"

	"github.com/tidwall/gjson"
)

// A Dialect is one API. The nil *Dialect stands for an unknown one, and every
// method accepts it.
type Dialect struct {
	name string
	// paths holds the endings of its request paths, the usual path first, and
	// each before those that it ends with.
	paths []string
	// noTokens is set where replies hold no generated tokens.
	noTokens bool
	// genericPath is set where a path is a word that any other API might use too.
	genericPath bool

	// frame reads one frame of a stream or, where whole is nil, a whole reply.
	// Framing, times and limits are not its concern. It only tells the Decoder
	// what the JSON holds:
	//
	//	failed                    whether it is an error; ask this first
	//	emit, call                generated text; the name of a tool
	//	blank                     after emit: the frame is a token even without text
	//	finish, close             the end of a choice; of the whole reply
	//	countInput, countOutput   the engine's token counts
	//	readUsage                 both, from an object in OpenAI's form
	//	passOver, idle            a frame with nothing for us; one with nothing new
	//	setModel, setID           the model's name; the reply's id
	//
	// A frame that leads to none of these but the last two is counted as unread.
	frame func(*Decoder, gjson.Result)
	whole func(*Decoder, gjson.Result)
	// text, if not nil, reads a whole reply that is not JSON.
	text func(*Decoder, string)

	grammar
}

// all is searched in order, so a path comes before those that it ends with.
var all = []*Dialect{
	Chat, Completions, Responses, Messages, ollamaEmbedding, Embeddings, Rerank, Transcription, Speech,
	OllamaChat, OllamaGenerate, OllamaEmbed, SGLang, TGI, LlamaCpp,
}

// ByPath returns the dialect of a request target, or nil. Gateways put their
// own prefixes before an API's path, so only its ending counts.
func ByPath(target string) *Dialect {
	d, _ := find(target)
	return d
}

// BarePath returns a request target's path without a gateway's prefix, or "" if
// it is of no known API.
func BarePath(target string) string {
	_, path := find(target)
	return path
}

func find(target string) (*Dialect, string) {
	path, _, _ := strings.Cut(target, "?")
	path = strings.TrimSuffix(path, "/")
	for _, d := range all {
		for _, ending := range d.paths {
			if strings.HasSuffix(path, ending) {
				return d, ending
			}
		}
	}
	return nil, ""
}

// ByName returns the dialect of that name, or nil.
func ByName(name string) *Dialect {
	for _, d := range all {
		if d.name == name {
			return d
		}
	}
	return nil
}

// Name is what an exchange calls the dialect. It is empty for an unknown one.
func (d *Dialect) Name() string {
	if d == nil {
		return ""
	}
	return d.name
}

// Path is where engines usually serve the dialect.
func (d *Dialect) Path() string {
	if d == nil {
		return ""
	}
	return d.paths[0]
}

// Generates reports whether replies hold generated tokens, as embeddings do not.
func (d *Dialect) Generates() bool { return d != nil && !d.noTokens }
