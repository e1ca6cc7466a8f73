package render

import (
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/version"
)

// JSON has every key whatever was asked: one without an answer is null.
func (p *Plan) JSON() Object {
	object := Object{{"tokentape_version", version.Number}, {"check", nil}, {"profile", nil}, {"refusal", nil}}
	if p.Used != nil {
		p.Used.addTo(&object)
	}
	if r := p.Refusal; r != nil {
		object.Set("refusal", Object{{"kind", r.Kind}, {"reason", r.Reason}, {"sweep", r.Sweep}})
	}
	object = append(object, Object{{"scale", p.Scale}, {"replicas", p.Replicas}, {"route", p.Route}, {"predicted", nil}, {"range", nil}, {"beyond_seen", nil}}...)
	ranges := Object{}
	if p.Predicted != nil {
		ranges = rangeKeys(p.Predicted.Ranges)
		object.Set("predicted", Summary(p.Predicted.Summary, Options{}))
		object.Set("range", &ranges)
		object.Set("beyond_seen", append([]string{}, p.Predicted.Beyond...))
	}
	object = append(object, Object{{"goodput", nil}, {"attainment", nil}, {"max_scale", nil}, {"max_request_rate_per_replica", nil}, {"replicas_needed", nil},
		{"cost_per_million_output_tokens", p.Cost()}, {"cost_at_max_scale", nil}}...)
	if c := p.Capacity; c != nil {
		object.Set("goodput", c.Limits.String())
		object.Set("attainment", c.Attainment)
		object.Set("max_scale", c.MaxScale.Value)
		object.Set("max_request_rate_per_replica", c.Rate/measure.Number(p.Replicas))
		object.Set("replicas_needed", c.Replicas.Value)
		object.Set("cost_at_max_scale", p.CostAt(c.OutputRate))
		ranges.Set("max_scale", c.MaxScale.bounds())
		ranges.Set("replicas_needed", c.Replicas.bounds())
	}
	object = append(object, p.Cache.keys()...)
	object.Set("prefix_breaks", breakObjects(p.Breaks))
	object.Set("searched_busiest_seconds", OrNull(p.Searched.Seconds()))
	object.Set("curve", objects(p.Curve, pointObject))
	object.Set("fits", objects(p.Fits, fitObject))
	object.Set("warnings", append([]string{}, p.Warnings...))
	return object
}

func (r Range) bounds() Object { return Object{{"low", r.Low}, {"high", r.High}} }

func rangeKeys(ranges map[string]Range) (object Object) {
	for _, figure := range PlanFigures {
		object.Set(figure.Key(), ranges[figure.Key()].bounds())
	}
	return object
}

func (f *Fit) addTo(object *Object) {
	if f.Profile == nil {
		return
	}
	figures := Object{}
	for _, figure := range PlanFigures {
		if c, ok := f.Check.Figures[figure.Key()]; ok {
			figures.Set(figure.Key(), Object{{"real", c.Real}, {"predicted", c.Predicted}, {"error", measure.Number(c.Off())}})
		}
	}
	object.Set("check", Object{{"passed", f.Check.Failure() == ""}, {"requests", f.Check.Requests}, {"figures", figures}})
	object.Set("profile", f.Profile.Stored())
}

func fitObject(f Fit) Object {
	object := Object{{"model", OrNull(f.Model)}, {"upstream", OrNull(f.Upstream)}, {"run", OrNull(f.Run)}, {"requests", f.Requests}, {"check", nil}, {"profile", nil}, {"refusal", nil}}
	if f.addTo(&object); f.Refusal != nil {
		object.Set("refusal", Object{{"kind", f.Refusal.Kind}, {"reason", f.Refusal.Reason}})
	}
	return object
}

func pointObject(p PlanPoint) Object {
	object := Object{{"scale", p.Scale}, {"request_rate", p.Rate}, {"attainment", p.Attainment}, {"beyond_seen", append([]string{}, p.Beyond...)}}
	for _, figure := range PlanFigures {
		object.Set(figure.Key(), p.Figures[figure.Key()].Value)
	}
	return append(object, Field{"range", rangeKeys(p.Figures)})
}
