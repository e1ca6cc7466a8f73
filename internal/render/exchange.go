package render

import (
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
)

// exchangeObject has the columns of export's tables, the word errors of a scored
// clip, and the labels.
func exchangeObject(x *capture.Exchange) Object {
	var o Object
	for _, field := range query.Fields() {
		o.Set(field.Name, fieldValue(field, x))
	}
	if s := measure.SpeechOf(x); s.Scored > 0 {
		o.Set("clip", clipName(x))
		for _, f := range wordErrorKeys(s) {
			o.Set(f.Key, f.Value)
		}
	}
	labels := Object{}
	for _, l := range x.Labels {
		labels.Set(l.Name, l.Value)
	}
	o.Set("labels", labels)
	return o
}

// fieldValue is nil where the exchange has none.
func fieldValue(field query.Field, x *capture.Exchange) any {
	if text, ok := field.Text(x); ok && field.Type() == query.BooleanType {
		return text == "true"
	} else if ok {
		return text
	}
	if number, ok := field.Number(x); ok {
		return number
	}
	if at, ok := field.Time(x); ok {
		// As export writes it, and as --where compares it.
		return at.UTC().Truncate(time.Microsecond)
	}
	return nil
}
