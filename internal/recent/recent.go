// Package recent has a map that forgets what has not been used for long, so that
// its size does not follow its input's.
package recent

// A Map holds between Limit and twice as many of the entries last used.
type Map[K comparable, V any] struct {
	Limit        int
	newer, older map[K]V
}

// Get returns a key's value, and counts as a use.
func (m *Map[K, V]) Get(key K) (V, bool) {
	value, ok := m.newer[key]
	if !ok {
		if value, ok = m.older[key]; ok {
			m.Put(key, value)
		}
	}
	return value, ok
}

// Put sets a key's value.
func (m *Map[K, V]) Put(key K, value V) {
	if m.newer == nil || len(m.newer) == m.Limit {
		m.newer, m.older = map[K]V{}, m.newer
	}
	m.newer[key] = value
}
