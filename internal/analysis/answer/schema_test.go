package answer

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func verdictOfSchema(schema, text string) string {
	x := script{text: text}.chat(false)
	x.Request.Body = []byte(`{"response_format":{"type":"json_schema","json_schema":{"schema":` + schema + `}}}`)
	return verdict(x)
}

// Were either document read, it would make the schema usable and the answer malformed.
func TestReferencesReachNeitherDiskNorNetwork(t *testing.T) {
	const document = `{"type":"string"}`
	var asked atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		fmt.Fprint(w, document)
	}))
	defer server.Close()
	dir := t.TempDir()
	file := filepath.Join(dir, "s.json")
	if err := os.WriteFile(file, []byte(document), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Chdir(dir)
	for _, target := range []string{server.URL + "/s.json", "file://" + file, file, "s.json"} {
		for _, form := range []string{`{"$ref":%s}`, `{"$schema":%s}`, `{"$id":%s,"$ref":"s.json?again"}`, `{"allOf":[{"$dynamicRef":%s}]}`} {
			if schema := fmt.Sprintf(form, q(target)); verdictOfSchema(schema, "1") != "unusable" {
				t.Errorf("%s: %q", schema, verdictOfSchema(schema, "1"))
			}
		}
	}
	if asked.Load() > 0 {
		t.Errorf("the server got %d requests", asked.Load())
	}
}

func TestSchemas(t *testing.T) {
	// Each level doubles the work: 2^60 steps in all.
	var doubling strings.Builder
	for i := range 60 {
		fmt.Fprintf(&doubling, `"d%d":{"allOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]},`, i, i+1)
	}
	const tree = `{"type":"array","items":{"$ref":"#"}}`
	for name, c := range map[string]struct{ schema, text, want string }{
		"its own definitions": {`{"$ref":"#/$defs/a","$defs":{"a":{"type":"string"}}}`, "1", "response_format"},
		"recursion":           {tree, "[[],[[]]]", ""},
		"deep in recursion":   {tree, "[[],[[1]]]", "response_format"},
		"draft 4's forms":     {`{"minimum":1,"exclusiveMinimum":true}`, "1", "response_format"},
		"draft 7's tuples":    {`{"items":[{"type":"string"}]}`, "[1]", "response_format"},
		"a format":            {`{"$schema":"http://json-schema.org/draft-07/schema#","format":"date"}`, `"today"`, ""},
		"nullable":            {`{"type":"string","enum":["a"],"nullable":true}`, "null", ""},
		"a pattern":           {`{"pattern":"^a+$"}`, `"b"`, "response_format"},
		"a long list":         {`{"items":` + citySchema + `}`, "[" + repeat(`{"city":"a","days":1},`, 5000) + "{}]", "response_format"},
		"a lookahead":         {`{"pattern":"^(?!a)"}`, `"a"`, "unusable"},
		"no such type":        {`{"type":"text"}`, "1", "unusable"},
		"still no JSON":       {`{"type":"text"}`, "!", "response_format"},
		"a cycle":             {`{"$ref":"#"}`, "1", "unusable"},
		"exponential":         {`{"$ref":"#/$defs/d0","$defs":{` + doubling.String() + `"d60":{"type":"number"}}}`, "1", "unusable"},
		"too deep":            {repeat(`{"not":`, 100) + "{}" + repeat("}", 100), "1", "unusable"},
		"too wide":            {`{"allOf":[` + repeat("{},", 5000) + "{}]}", "1", "unusable"},
		"too long":            {`{"title":"` + repeat("a", 300<<10) + `"}`, "1", "unusable"},
		"a huge number":       {`{"minimum":1}`, "1e99999999", "unusable"},
	} {
		if got := verdictOfSchema(c.schema, c.text); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestSchemasAreCompiledOnceInBoundedMemory(t *testing.T) {
	var cache schemaCache
	if first := cache.get(citySchema); first == nil || cache.get(strings.Clone(citySchema)) != first {
		t.Error("the schema was compiled again")
	}
	for i := range 50 {
		cache.get(fmt.Sprintf(`{"title":"%d%s"}`, i, repeat("a", 200<<10)))
	}
	if len(cache.byHash) > 21 {
		t.Errorf("%d schemas of 200 KiB are kept", len(cache.byHash))
	}
}
