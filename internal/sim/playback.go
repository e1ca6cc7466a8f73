package sim

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/pause"
	"github.com/tokentape/tokentape/internal/store/spool"
)

// A Playback answers each recorded request with its recorded reply, at its
// recorded times. A request that was recorded several times gets its replies in
// turn.
type Playback struct {
	// Replies counts what can be played, and Skipped the exchanges that were kept
	// without all their bytes or times.
	Replies, Skipped int

	byRequest map[[sha256.Size]byte]*replySet
	models    map[string]bool
	// spool holds the replies, so that memory grows only with their number.
	spool *spool.File
}

// A replySet says where the replies to one request lie in the spool.
type replySet struct {
	replies []*io.SectionReader
	played  atomic.Uint64
}

// A recording is one reply as it is spooled.
type recording struct {
	Reply capture.Reply
	// Broken says that the body did not end as HTTP's framing promised.
	Broken bool
}

func recordingOf(x *capture.Exchange) recording {
	rec := recording{Reply: x.Reply}
	rec.Reply.Events = nil
	switch x.Outcome {
	case capture.OK, capture.HTTPError, capture.StreamError:
	case capture.Truncated:
		// An unfinished reply ended cleanly, only too early for its API.
		rec.Broken = x.ErrorType != "unfinished"
	case capture.Cancelled, capture.Timeout:
		rec.Broken, rec.Reply.End = true, rec.Reply.End+hangUpGrace
	default:
		rec.Broken = true
	}
	return rec
}

// hangUpGrace gives a client that disconnected in the recording time to do so
// again, before playback runs out of bytes and closes the connection.
const hangUpGrace = time.Second

// NewPlayback reads exchanges with both their bodies. The caller must Close it.
func NewPlayback(exchanges iter.Seq2[*capture.Exchange, error]) (*Playback, error) {
	spool, err := spool.Create()
	if err != nil {
		return nil, err
	}
	p := &Playback{byRequest: map[[sha256.Size]byte]*replySet{}, models: map[string]bool{}, spool: spool}
	if err := p.load(exchanges); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *Playback) load(exchanges iter.Seq2[*capture.Exchange, error]) error {
	for x, err := range exchanges {
		if err != nil {
			return err
		}
		if x.Lost.RequestBody || int64(len(x.Request.Body)) != x.Request.Size {
			p.Skipped++
			continue
		}
		key := requestKey(x.Request.Method, x.Request.Target, capture.HeaderValue(x.Request.Header, "Content-Type"), x.Request.Body)
		if p.byRequest[key] == nil {
			p.byRequest[key] = &replySet{}
		}
		if x.Lost != (capture.Lost{}) || int64(len(x.Reply.Body)) != x.Reply.Size {
			p.Skipped++
			continue
		}
		data, err := json.Marshal(recordingOf(x))
		if err != nil {
			return err
		}
		offset, err := p.spool.Append(data)
		if err != nil {
			return err
		}
		p.byRequest[key].replies = append(p.byRequest[key].replies, io.NewSectionReader(p.spool, offset, int64(len(data))))
		p.models[x.Model] = true
		p.Replies++
	}
	delete(p.models, "")
	switch {
	case p.Replies > 0:
		return nil
	case p.Skipped > 0:
		return errors.New("no exchange was kept with its bodies; playback needs a capture made with --record full")
	}
	return errors.New("there is no exchange to play")
}

// requestKey leaves out what a gateway or an SDK changes from call to call: the
// query, the spelling of JSON and the boundary of a form.
func requestKey(method, target, contentType string, body []byte) [sha256.Size]byte {
	if _, parameters, _ := mime.ParseMediaType(contentType); parameters["boundary"] != "" {
		body = bytes.ReplaceAll(body, []byte("--"+parameters["boundary"]), []byte("--"))
	} else if json.Valid(body) {
		var value any
		decoder := json.NewDecoder(bytes.NewReader(body))
		decoder.UseNumber()
		_ = decoder.Decode(&value)
		body, _ = json.Marshal(value)
	}
	path, _, _ := strings.Cut(target, "?")
	return sha256.Sum256(slices.Concat([]byte(method+" "+path+"\n"), body))
}

// Close removes the spool.
func (p *Playback) Close() error { return p.spool.Close() }

func (p *Playback) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	if err != nil {
		refuse(w, "reading the body: "+err.Error())
		return
	}
	start := time.Now()
	recorded := p.byRequest[requestKey(r.Method, r.RequestURI, r.Header.Get("Content-Type"), body)]
	switch {
	case recorded != nil && len(recorded.replies) == 0:
		writeError(w, http.StatusNotFound, "not_recorded", "the capture holds this request, but not all of its reply")
	case recorded != nil:
		spooled := recorded.replies[(recorded.played.Add(1)-1)%uint64(len(recorded.replies))]
		var rec recording
		if err := json.NewDecoder(io.NewSectionReader(spooled, 0, spooled.Size())).Decode(&rec); err != nil {
			writeError(w, http.StatusInternalServerError, "server_error", "reading the recorded reply: "+err.Error())
			return
		}
		rec.play(w, r, start)
	case r.Method == http.MethodGet && r.URL.Path == "/v1/models":
		writeModels(w, slices.Sorted(maps.Keys(p.models)))
	case r.Method == http.MethodGet && r.URL.Path == "/health":
	default:
		writeError(w, http.StatusNotFound, "not_recorded", "the capture holds no "+r.Method+" "+r.URL.Path+" with this body")
	}
}

func (rec recording) play(w http.ResponseWriter, r *http.Request, start time.Time) {
	reply, flusher := rec.Reply, http.NewResponseController(w)
	if reply.Status != 0 && pause.Until(r.Context(), start.Add(reply.Head)) {
		// Or net/http would invent one for a reply that had none.
		w.Header()["Content-Type"] = nil
		for _, h := range reply.Header {
			w.Header().Add(h.Name, h.Value)
		}
		if !reply.Streamed && !rec.Broken {
			// Gateways treat a chunked body as a stream.
			w.Header().Set("Content-Length", strconv.Itoa(len(reply.Body)))
		}
		w.WriteHeader(reply.Status)
		for _, chunk := range reply.Chunks {
			if flusher.Flush() != nil || !pause.Until(r.Context(), start.Add(chunk.At)) {
				return
			}
			n := min(chunk.Size, len(reply.Body))
			_, _ = w.Write(reply.Body[:n])
			reply.Body = reply.Body[n:]
		}
		_ = flusher.Flush()
	}
	if rec.Broken {
		pause.Until(r.Context(), start.Add(reply.End))
		panic(http.ErrAbortHandler)
	}
}
