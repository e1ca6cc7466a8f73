package trace

import (
	"io"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/datasets"
	"github.com/tokentape/tokentape/internal/load"
)

// Options say how Open builds a trace. With the zero value a capture or a trace
// file is taken as it is, and each row of a dataset becomes one request.
type Options struct {
	// Format is "capture", "trace" or one of datasets.Kinds. If it is empty, each
	// source is recognised by its content.
	Format string
	// Stdin is read for the source "-".
	Stdin io.Reader
	// Tokenizer is the path or Hub id of a tokenizer.json. It counts the tokens
	// that no engine did, and sizes filler text. Without one, both are estimates.
	Tokenizer string

	// Select chooses the exchanges of captures. Its Model also chooses among the
	// rows of a production trace that names models.
	Select capture.Query
	// Where holds conditions that a capture's exchanges must meet too, written as
	// for --where: "tenant=acme", "input_tokens>1000".
	Where []string
	// AllRequests also takes the exchanges that are not of a known inference API.
	AllRequests bool
	// Unlinked leaves out which request follows which. That saves reading the
	// replies of a capture, and memory that grows with it.
	Unlinked bool
	// SessionBy names a label whose value is the session of a capture's exchange.
	SessionBy string

	// Dataset is passed to datasets.Open, with Format and with the count, seed,
	// output length and tokenizer of its Synthetic taken from here.
	Dataset datasets.Options
	// Backend is the API that a dataset's rows are sent to, by vLLM's name for it.
	// If it is empty, that is "openai-chat", or "openai-audio" for speech.
	Backend string
	// OutputLen caps the reply to each row. If it is 0, the cap is the length that
	// the row states, else that of the reply that it holds, else 256.
	OutputLen int
	// Language is named in each transcription request of a dataset. If it is empty,
	// a request names its row's language, or none.
	Language string
	// EveryTurn makes a request of each user turn of a row, and not only the first.
	EveryTurn bool

	// InputScale, if not 0, multiplies the length of each prompt, and of what it shares
	// with others. It is at most 1. A real prompt is an error, unless ShapeKey is set.
	InputScale float64
	// MaxInputLen, if not 0, shortens longer filler prompts to that many tokens,
	// and leaves out longer real ones.
	MaxInputLen int
	// Busiest, if not 0, keeps the window of that length with the most requests.
	Busiest time.Duration
	// MaxGap, if not 0, is the most time that may pass between two requests.
	MaxGap time.Duration
	// NumPrompts, if not 0, is the number of requests: the first so many, or all of
	// them and then repeats, unless NoOversample is set.
	NumPrompts   int
	NoOversample bool
	// Rate, if not 0, and Burstiness give the requests new times, as Trace.Paced does.
	Rate, Burstiness float64
	// Scale, if not 0, multiplies the sessions last of all, as Trace.Scaled does.
	// Users, if not 0, is what Trace.Users returns. Either takes the place of Unlinked,
	// and implies EveryTurn.
	Scale float64
	Users int
	// Seed decides the repeats, the copies, the new times and synthetic prompts.
	Seed uint32

	// Model, if not empty, is written into each body.
	Model string
	// ShapeKey, if not nil, replaces each body with its shape, hashed under that
	// key, hashes labels and ids likewise, and leaves out reference transcripts.
	ShapeKey []byte
}

// ErrUnusedOption matches the error for an option that suits none of the sources.
var ErrUnusedOption = load.ErrUnusedOption
