package answer

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
)

// Clients write the schemas, so what one may cost is limited. One past a limit is
// unusable, as is one with outside or dynamic references, or a pattern that regexp lacks.
const (
	maxSchemaSize = 256 << 10
	// maxSchemaNodes counts objects and booleans. Compiling is quadratic in them.
	maxSchemaNodes = 4000
	maxValueSize   = 4 << 20
	maxDepth       = 64
	maxPattern     = 1 << 10
	// maxSteps bounds a validation, which references can make exponential. It is no
	// timeout, so that a capture gives the same report on any machine.
	maxSteps = 300_000
	// maxCached is the size of the schemas, as text, that a Checker keeps compiled.
	maxCached = 4 << 20
)

func isJSON(text string) bool { return json.Valid([]byte(text)) }

// A schemaCache compiles each schema once, and starts again when it is full.
type schemaCache struct {
	byHash map[[sha256.Size]byte]*schema
	size   int
}

func (c *schemaCache) get(text string) *schema {
	if len(text) > maxSchemaSize {
		return nil
	}
	hash := sha256.Sum256([]byte(text))
	s, ok := c.byHash[hash]
	if !ok {
		const overhead = 256
		if c.size += len(text) + overhead; c.byHash == nil || c.size > maxCached {
			c.byHash, c.size = map[[sha256.Size]byte]*schema{}, len(text)+overhead
		}
		s = compile(text)
		c.byHash[hash] = s
	}
	return s
}

// A schema is a compiled one. The nil *schema is one that is unusable.
type schema struct {
	root *jsonschema.Schema
	// steps is what is left of maxSteps in the current validation.
	steps int
}

// noLoader stands in for the library's loader, which reads files.
type noLoader struct{}

func (noLoader) Load(string) (any, error) {
	return nil, errors.New("a schema may refer only to itself")
}

func compilePattern(pattern string) (jsonschema.Regexp, error) {
	if len(pattern) > maxPattern {
		return nil, errors.New("the pattern is too long")
	}
	return regexp.Compile(pattern)
}

func compile(text string) (s *schema) {
	defer func() {
		if recover() != nil {
			s = nil
		}
	}()
	doc, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if nodes := maxSchemaNodes; err != nil || !withinLimits(doc, maxDepth, &nodes) {
		return nil
	}
	allowNullable(doc)
	// Few tools name their draft, and some use forms that only the older ones have.
	for _, draft := range []*jsonschema.Draft{jsonschema.Draft2020, jsonschema.Draft7, jsonschema.Draft4} {
		const location = "request:///schema"
		c := jsonschema.NewCompiler()
		c.UseLoader(noLoader{})
		c.UseRegexpEngine(compilePattern)
		c.DefaultDraft(draft)
		if c.AddResource(location, doc) != nil {
			break
		}
		root, err := c.Compile(location)
		if s = (&schema{root: root}); err == nil && s.meter(root, map[*jsonschema.Schema]bool{}) {
			return s
		}
		if !errors.As(err, new(*jsonschema.SchemaValidationError)) {
			break
		}
	}
	return nil
}

// withinLimits also refuses numbers such as 1e999999, which the library writes out in full.
func withinLimits(v any, depth int, nodes *int) bool {
	beyond := func(v any) bool { return !withinLimits(v, depth-1, nodes) }
	switch v := v.(type) {
	case map[string]any:
		*nodes--
		return depth > 0 && *nodes >= 0 && !slices.ContainsFunc(slices.Collect(maps.Values(v)), beyond)
	case []any:
		return depth > 0 && !slices.ContainsFunc(v, beyond)
	case bool:
		*nodes--
	case json.Number:
		_, exponent, _ := strings.Cut(strings.ToLower(string(v)), "e")
		return len(v) <= 400 && len(strings.TrimLeft(exponent, "+-0")) <= 3
	}
	return *nodes >= 0
}

// allowNullable rewrites OpenAPI's "nullable", which tools use and JSON Schema lacks.
func allowNullable(v any) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			allowNullable(item)
		}
	case map[string]any:
		for _, member := range v {
			allowNullable(member)
		}
		if name, ok := v["type"].(string); ok && name != "null" && v["nullable"] == true {
			v["type"] = []any{name, "null"}
			if enum, ok := v["enum"].([]any); ok && !slices.Contains(enum, nil) {
				v["enum"] = append(enum, nil)
			}
		}
	}
}

// meter makes every part of a schema count its steps. The library has no way to stop
// a validation, so the count takes the place of "format", which only annotates, and
// panics at the limit. It reports false for references whose target it cannot reach.
func (s *schema) meter(part *jsonschema.Schema, seen map[*jsonschema.Schema]bool) bool {
	if part == nil || seen[part] {
		return true
	}
	seen[part] = true
	children := childrenOf(part)
	// A child that fails on its type or its enum does so before it can count.
	branches, weight := 1+len(part.AllOf)+len(part.AnyOf)+len(part.OneOf), 1+len(part.PatternProperties)
	for _, child := range children {
		if child != nil && child.Enum != nil {
			weight = max(weight, len(child.Enum.Values)/32)
		}
	}
	part.Format = &jsonschema.Format{Validate: func(v any) error {
		size := 0
		switch v := v.(type) {
		case map[string]any:
			size = len(v)
		case []any:
			size = len(v)
		case string:
			size = len(v) / 64
		}
		if s.steps -= (branches + size) * weight; s.steps < 0 {
			panic("too many steps")
		}
		return nil
	}}
	return part.DynamicRef == nil && part.RecursiveRef == nil &&
		!slices.ContainsFunc(children, func(child *jsonschema.Schema) bool { return !s.meter(child, seen) })
}

// childrenOf may return nils.
func childrenOf(s *jsonschema.Schema) []*jsonschema.Schema {
	children := slices.Concat(s.AllOf, s.AnyOf, s.OneOf, s.PrefixItems, []*jsonschema.Schema{
		s.Ref, s.Not, s.If, s.Then, s.Else, s.PropertyNames, s.UnevaluatedProperties, s.Contains, s.Items2020, s.UnevaluatedItems,
	})
	children = slices.AppendSeq(children, maps.Values(s.Properties))
	children = slices.AppendSeq(children, maps.Values(s.PatternProperties))
	children = slices.AppendSeq(children, maps.Values(s.DependentSchemas))
	for _, v := range slices.AppendSeq([]any{s.AdditionalProperties, s.Items, s.AdditionalItems}, maps.Values(s.Dependencies)) {
		switch v := v.(type) {
		case *jsonschema.Schema:
			children = append(children, v)
		case []*jsonschema.Schema:
			children = append(children, v...)
		}
	}
	return children
}

// validate takes JSON. It says nothing of it unless usable is set.
func (s *schema) validate(text string) (valid, usable bool) {
	if s == nil || len(text) > maxValueSize {
		return false, false
	}
	v, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if nodes := maxValueSize; err != nil || !withinLimits(v, maxDepth, &nodes) {
		return false, false
	}
	defer func() { _ = recover() }() // from meter; both results stay false
	s.steps = maxSteps
	var failure *jsonschema.ValidationError
	if errors.As(s.root.Validate(v), &failure) {
		return false, !isCycle(failure)
	}
	return true, true
}

// isCycle reports whether the fault is the schema's, which refers to itself in place.
func isCycle(e *jsonschema.ValidationError) bool {
	_, cycle := e.ErrorKind.(*kind.RefCycle)
	return cycle || slices.ContainsFunc(e.Causes, isCycle)
}
