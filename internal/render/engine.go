package render

import "github.com/tokentape/tokentape/internal/analysis/measure"

func (p *page) engine(peaks *measure.EnginePeaks) {
	if peaks == nil {
		return
	}
	p.row("Peak requests waiting in the engine", Decimal(peaks.Waiting, 0))
	p.row("Peak requests running in the engine", Decimal(peaks.Running, 0))
	p.number("Peak KV cache use (%)", 100*peaks.KVUse)
}

func (o *Object) addEngine(peaks *measure.EnginePeaks) {
	if peaks != nil {
		o.Set("engine_metrics", Object{{"max_waiting", peaks.Waiting}, {"max_running", peaks.Running}, {"max_kv_use", peaks.KVUse}})
	}
}
