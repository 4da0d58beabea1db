package changelog

// Watchers returns how many calls of Watch wait, and on how many keys.
func (t *Table) Watchers() (calls, keys int) {
	t.state.mu.Lock()
	defer t.state.mu.Unlock()
	for _, w := range t.state.watches {
		calls += w.waiting
	}
	return calls, len(t.state.watches)
}
