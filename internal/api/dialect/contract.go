package dialect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// A Contract is what a request demands of its answer. Its texts point into the body.
type Contract struct {
	// Cap is the most tokens that a choice may have, or 0.
	Cap int
	// MustCall says that the answer has to call a tool: the one named Tool, if that is set.
	MustCall bool
	Tool     string
	// JSON says that the text has to be JSON, and to meet Schema if that is set.
	JSON   bool
	Schema string
	// Raw says that no chat template applies, so that markup is the client's to parse.
	Raw bool
	// MayBeEmpty says that no text is a fair answer, as for silence or a gap in code.
	MayBeEmpty bool
	// OpenTools says that the engine may know of tools that the request does not list.
	OpenTools bool

	tools, history gjson.Result
}

// ReadContract reads a body that has no Content-Encoding. It is not ok if the body
// is not a JSON object. The JSON is not checked: the engine has accepted it.
func (d *Dialect) ReadContract(body []byte) (c Contract, ok bool) {
	if d == Transcription {
		return Contract{Raw: true, MayBeEmpty: true}, true
	}
	root := gjson.Parse(view(body))
	if d == nil || !root.IsObject() {
		return c, false
	}
	g := &d.Of(body).grammar
	c.Raw = d.historyKey() == "" && d != OllamaGenerate
	var stops, echoes bool
	rank := len(g.caps)
	read := func(key, v gjson.Result) bool {
		if i, n := slices.Index(g.caps, key.Str), countOf(v).Tokens; i >= 0 && i < rank && n > 0 {
			rank, c.Cap = i, n
		}
		switch key.Str {
		case "tools", "functions":
			if v.Get("0").Exists() {
				c.tools = v
			}
		case "messages", "input":
			c.history = v
		case "tool_choice", "function_call":
			c.readToolChoice(v)
		case "mcp_servers", "prompt": // a stored prompt of the Responses API has its own tools
			c.OpenTools = c.OpenTools || v.Type == gjson.JSON && !c.Raw
		case "raw":
			c.Raw = c.Raw || d == OllamaGenerate && v.Bool()
		case "suffix":
			c.MayBeEmpty = v.Str != ""
		case "stop", "stop_sequences":
			stops = stops || v.Str != "" || v.Get("0").Exists()
		case "echo", "return_full_text":
			echoes = v.Bool()
		default:
			c.readFormat(key.Str, v)
		}
		return true
	}
	if root.ForEach(read); g.settings != "" {
		g.settingsOf(root).ForEach(read)
	}
	c.MayBeEmpty, c.JSON = c.MayBeEmpty || c.Raw && stops, c.JSON && !echoes
	each(c.tools, func(_ int, tool gjson.Result) {
		kind := tool.Get("type").Str
		c.OpenTools = c.OpenTools || strings.HasPrefix(kind, "mcp") || strings.HasPrefix(kind, "tool_search")
	})
	// Engines pass over a tool_choice that has nothing to choose from.
	c.MustCall = c.MustCall && (c.tools.Exists() || c.OpenTools)
	return c, true
}

func (c *Contract) readToolChoice(v gjson.Result) {
	mode := cmp.Or(v.Str, v.Get("mode").Str, v.Get("allowed_tools.mode").Str, v.Get("type").Str)
	if name := nameOfTool(v); mode != "auto" && mode != "none" && mode != "allowed_tools" && mode+name != "" {
		c.MustCall = true
		if mode != "mcp" {
			c.Tool = name
		}
	}
}

func (c *Contract) readFormat(key string, v gjson.Result) {
	switch key {
	case "text", "output_config":
		if v.IsObject() {
			c.readFormat("response_format", v.Get("format"))
		}
	case "response_format", "output_format", "grammar":
		if v.IsObject() && strings.HasPrefix(v.Get("type").Str, "json") {
			c.JSON = true
			// TGI's is under "value".
			for _, path := range []string{"value", "value.schema", "schema", "json_schema.schema"} {
				c.setSchema(v.Get(path))
			}
			if c.Schema == "" && v.Get("type").Str == "json_object" {
				c.Schema = `{"type":"object"}`
			}
		}
	case "structured_outputs":
		c.JSON = c.JSON || v.Get("json_object").Bool()
		c.setSchema(v.Get("json"))
	case "format", "json_schema", "guided_json":
		c.JSON = c.JSON || v.Str == "json"
		c.setSchema(v)
	}
}

// setSchema takes an object, or a string that holds one.
func (c *Contract) setSchema(v gjson.Result) {
	if text := strings.TrimSpace(v.String()); strings.HasPrefix(text, "{") {
		c.JSON, c.Schema = true, text
	}
}

func nameOfTool(v gjson.Result) string {
	return cmp.Or(v.Get("function.name").Str, v.Get("custom.name").Str, v.Get("name").Str)
}

// A Tool is one that a request offers.
type Tool struct {
	// Schema is that of its arguments, or "" if the request gives none.
	Schema string
	// FreeText says that its input need not be JSON.
	FreeText bool
}

// Tools returns the tools of that name that are on offer, also within the history.
// Namespaces may each have one.
func (c *Contract) Tools(name string) (found []Tool) {
	var search func(list gjson.Result, namespace string)
	search = func(list gjson.Result, namespace string) {
		each(list, func(_ int, v gjson.Result) {
			kind := v.Get("type").Str
			own := cmp.Or(nameOfTool(v), kind)
			if kind == "namespace" && namespace == "" {
				search(v.Get("tools"), own)
			} else if rest, _ := strings.CutPrefix(name, namespace); name == own || namespace != "" && strings.TrimLeft(rest, "._") == own {
				schema := cmp.Or(v.Get("function.parameters").String(), v.Get("parameters").String(), v.Get("input_schema").String())
				found = append(found, Tool{schema, kind == "custom" && schema == ""})
			}
		})
	}
	if search(c.tools, ""); found == nil {
		each(c.history, func(_ int, item gjson.Result) { search(item.Get("tools"), "") })
	}
	return found
}
