package datasets

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"
)

// A span is one of OpenTelemetry's, in whichever layout it was written.
type span struct {
	value
	row        *row
	attributes map[string]value
}

func isSpan(v value) bool {
	return (v.has("span_id") || v.get("context").has("span_id")) && (v.has("start_time") || v.has("startTimeUnixNano"))
}

func hasSpans(r *row) bool {
	if batches := r.get("batches").items(); len(batches) > 0 {
		return batches[0].hasAny("scopeSpans", "instrumentationLibrarySpans")
	}
	spans := r.unpacked(r.get("spans")).items()
	return len(spans) > 0 && spans[0].has("attributes") && (spans[0].has("start_time") || spans[0].has("startTimeUnixNano"))
}

// spansOf lists a row's spans. Grafana Tempo calls OTLP's resourceSpans batches.
func spansOf(r *row) (spans []value, err error) {
	switch {
	case r.has("spans"):
		spans = r.unpacked(r.get("spans")).items()
	case r.has("attributes") || isSpan(r.value):
		return []value{r.value}, nil
	case !r.has("resourceSpans") && !r.has("batches") && !r.has("resourceLogs") && !r.has("resourceMetrics"):
		return nil, r.lacks("resourceSpans")
	}
	for _, resource := range r.get("resourceSpans", "batches").items() {
		for _, scope := range resource.get("scopeSpans", "instrumentationLibrarySpans").items() {
			spans = append(spans, scope.get("spans").items()...)
		}
	}
	if r.unpackedValues > maxValues {
		return nil, errManyValues
	}
	return spans, nil
}

func spanOf(r *row, v value) *span {
	sp := &span{v, r, map[string]value{}}
	// Some libraries keep the content in an event.
	for _, holder := range append(v.get("events").items(), v) {
		attributes := r.unpacked(holder.get("attributes"))
		for key, child := range attributes.members {
			sp.attributes[key] = child
		}
		pairs, _ := attributes.list()
		for _, pair := range pairs {
			sp.attributes[pair.get("key").label()] = pair.get("value")
		}
	}
	return sp
}

// attribute returns the first of these that the span has.
func (sp *span) attribute(names ...string) value {
	for _, name := range names {
		if v := untyped(sp.attributes[name]); !v.isEmpty() {
			return v
		}
	}
	return value{}
}

// untyped turns OTLP's {"intValue": "3"} and its like into the value itself.
func untyped(v value) value {
	switch {
	case v.hasAny("intValue"):
		return value{json.Number(v.get("intValue").label())}
	case v.hasAny("arrayValue"):
		items := []any{}
		for _, item := range v.get("arrayValue").get("values").items() {
			items = append(items, untyped(item).plain())
		}
		return value{items}
	case v.hasAny("kvlistValue"):
		object := map[string]any{}
		for _, pair := range v.get("kvlistValue").get("values").items() {
			object[pair.get("key").label()] = untyped(pair.get("value")).plain()
		}
		return value{object}
	case v.hasAny("stringValue", "doubleValue", "boolValue", "bytesValue"):
		return v.get("stringValue", "doubleValue", "boolValue", "bytesValue")
	}
	return v
}

func (sp *span) count(names ...string) (int, error) {
	counts := map[string]any{}
	for _, name := range names {
		counts[name] = sp.attribute(name).v
	}
	return value{counts}.anyCount(names...)
}

// id returns "trace_id" or "span_id", which Python's console exporter puts under "context".
func (sp *span) id(name string) value {
	if sp.has(name) {
		return sp.get(name)
	}
	return sp.get("context").get(name)
}

func (sp *span) times() (interval, error) {
	if sp.has("startTimeUnixNano") {
		return sp.interval("startTimeUnixNano", "endTimeUnixNano", time.Nanosecond)
	}
	t, err := sp.interval("start_time", "end_time", time.Nanosecond)
	if err == nil && t.start > 0 && t.start < 365*24*time.Hour {
		err = errors.New(`"start_time" is a number too small to be nanoseconds since 1970; write it as those, or as a date`)
	}
	return t, err
}

func (sp *span) failed() bool {
	code := strings.ToUpper(sp.get("status").get("code", "status_code").label())
	return slices.Contains([]string{"2", "ERROR", "STATUS_CODE_ERROR"}, code)
}
