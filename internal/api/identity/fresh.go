package identity

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/credential"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// freshID returns the UUID that stands for a recorded id under a salt.
func freshID(salt, hash string) string {
	b := sha256.Sum256([]byte(salt + "\x00" + hash))
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80 // version 4, and RFC 9562's variant
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:16])
}

// InBody reports whether Refresh needs the body for these ids.
func InBody(ids []capture.ClientID) bool {
	return slices.ContainsFunc(ids, func(id capture.ClientID) bool { return strings.HasPrefix(id.Place, "body:") })
}

// Refresh returns a request with a fresh id at each place, and changes neither
// header nor body. Where the request still shows an old id, that is also replaced
// in the other headers and in the members that hold ids, but never in the prompt.
// A body that is no JSON object is left as it is.
func Refresh(ids []capture.ClientID, salt string, header []capture.Header, body []byte) ([]capture.Header, []byte) {
	e := edit{header: slices.Clone(header), members: map[string]string{}}
	inBody := InBody(ids)
	if inBody {
		dialect.Members(body, func(name, json []byte) {
			if slices.ContainsFunc(places, func(p place) bool { return p.member == string(name) && p.header == "" }) {
				e.members[string(name)] = string(json)
			}
		})
	}
	var oldAndNew []string
	for _, id := range ids {
		p, ok := placeOf(id.Place)
		if !ok {
			continue
		}
		fresh := freshID(salt, id.Hash)
		if old := e.put(&p, fresh); distinctive.MatchString(old) && !json.Valid([]byte(old)) {
			oldAndNew = append(oldAndNew, old, fresh)
		}
	}
	if oldAndNew != nil {
		replacer := strings.NewReplacer(oldAndNew...)
		for i, h := range e.header {
			e.header[i].Value = replacer.Replace(h.Value)
		}
		for name, value := range e.members {
			e.members[name] = replacer.Replace(value)
		}
	}
	if inBody {
		body = dialect.SetMembers(body, e.members)
	}
	return e.header, body
}

// distinctive matches an id that is no part of other text by chance, and that is
// spelled alike inside and outside a JSON string.
var distinctive = regexp.MustCompile(`^[\w-]{16,}$`)

// placeOf also takes a header that the table lacks, since a trace may name any.
func placeOf(name string) (place, bool) {
	if i := slices.IndexFunc(places, func(p place) bool { return p.name == name }); i >= 0 {
		return places[i], true
	}
	header, ok := strings.CutPrefix(strings.ToLower(name), "header:")
	ok = ok && headerName.MatchString(header) && !credential.IsHeader(header) && !slices.Contains(hopHeaders, header)
	return place{header: header}, ok
}

// An edit is the parts of a request that hold ids.
type edit struct {
	header []capture.Header
	// members has the JSON of top-level members.
	members map[string]string
}

// put writes an id at a place, and returns the one that was there.
func (e *edit) put(p *place, id string) (old string) {
	if p.header != "" {
		i := slices.IndexFunc(e.header, func(h capture.Header) bool { return strings.EqualFold(h.Name, p.header) })
		if i < 0 {
			i, e.header = len(e.header), append(e.header, capture.Header{Name: p.header})
		}
		holder := e.header[i].Value
		e.header[i].Value = p.with(holder, id)
		return p.idIn(holder)
	}
	member := e.members[p.member]
	holder := p.holderIn(gjson.Parse(member))
	if p.inner == "" {
		e.members[p.member] = `"` + id + `"`
	} else {
		e.members[p.member] = withKey(member, p.inner, p.with(holder, id))
	}
	return p.idIn(holder)
}

// with returns a holder with another id.
func (p *place) with(holder, id string) string {
	if p.key != "" {
		return withKey(holder, p.key, id)
	}
	if colon := strings.IndexByte(holder, ':'); p.suffix != "" && colon >= 0 {
		return id + holder[colon:]
	}
	return id + p.suffix
}

// withKey sets a string in a JSON object. Anything else counts as an empty one.
func withKey(object, key, value string) string {
	if !strings.HasPrefix(object, "{") || !json.Valid([]byte(object)) {
		object = "{}"
	}
	object, _ = sjson.Set(object, key, value) // the table's keys are valid paths
	return object
}
