package datasets

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/skip"
)

// batchKind is the input file of OpenAI's Batch API: whole requests.
var batchKind = &kind{
	name: "openai-batch",
	is:   func(r *row) bool { return r.has("url", "body") },
	read: readBatch,
}

// requestPath keeps a row from naming another host or breaking the request line.
var requestPath = regexp.MustCompile(`^(/[\w.~%:@+-]+)+/?(\?[\w.~%:@+=&-]*)?$`)

func readBatch(_ *rowDecoder, r *row, s *Sample) (err error) {
	if err := r.need("url", "body"); err != nil {
		return err
	}
	if method := r.get("method").label(); method != "" && !strings.EqualFold(method, "POST") {
		return skip.For("not a POST request")
	}
	s.ID, s.Path = r.get("custom_id").label(), r.get("url").label()
	if !requestPath.MatchString(s.Path) {
		return fmt.Errorf(`"url" is %.80q; it must be a path such as /v1/chat/completions`, s.Path)
	}
	if written := gjson.GetBytes(r.raw, "body"); written.IsObject() {
		s.Body = json.RawMessage(written.Raw)
	} else if s.Body, err = r.unpacked(r.get("body")).json(); err != nil {
		return fmt.Errorf(`"body": %w`, err)
	}
	if s.Body[0] != '{' || !json.Valid(s.Body) {
		return errors.New(`"body" is not a valid JSON object`)
	}
	return nil
}
