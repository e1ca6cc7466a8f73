package trace

// generation bounds a recent, which holds between one and two times as many.
const generation = 1 << 15

// A recent is a map that forgets what has not been used for long, so that its
// size does not follow the trace's.
type recent[V any] struct {
	newer, older map[digest]V
}

func (r *recent[V]) get(key digest) (V, bool) {
	value, ok := r.newer[key]
	if !ok {
		if value, ok = r.older[key]; ok {
			r.put(key, value)
		}
	}
	return value, ok
}

func (r *recent[V]) put(key digest, value V) {
	if r.newer == nil || len(r.newer) == generation {
		r.newer, r.older = map[digest]V{}, r.newer
	}
	r.newer[key] = value
}
