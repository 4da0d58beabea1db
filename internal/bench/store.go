package bench

import (
	"context"
	"fmt"
	"slices"
)

// Driver opens one kind of store, and says what that store can do.
type Driver struct {
	Name string
	// Open opens the store in dir, which exists, with whatever an earlier process
	// left there.
	Open func(dir string, spec Spec) (Store, error)
	// OpenCounters is nil for a store that the table workload does not run on.
	OpenCounters func(dir string, spec Spec) (Counters, error)

	Durable   bool // it can wait for a sync at each commit
	NoWait    bool // it can commit without one
	Interval  bool // without one, it still syncs at Spec.SyncInterval
	Checksums bool // it checks what it reads
	Codecs    bool // it honours Spec.Codec
	Fragile   bool // it may refuse to open after being killed in a commit
	Floor     bool // it is a bare file, for the floor workload alone
	Reader    bool // it differs from another driver only in how it takes
}

// Supports reports whether the store can do the work at the durability asked for.
func (d Driver) Supports(s Spec) bool {
	switch {
	case d.Floor != (s.Workload == Floor), s.Codec != "" && !d.Codecs:
		return false
	case d.Reader && s.Workload != Drain && s.Workload != Flow && s.Workload != Memory:
		return false
	case s.Workload == Table && d.OpenCounters == nil:
		return false
	case s.Workload == Drain:
		return true
	case s.Durable():
		return d.Durable
	}
	return d.NoWait
}

// durability words what a commit promises.
func (d Driver) durability(s Spec) string {
	switch {
	case s.Durable() && d.Durable:
		return "durable"
	case d.Interval:
		return "every " + s.SyncInterval.String()
	case d.NoWait:
		return "never synced"
	}
	return "durable"
}

// Find returns the driver of that name.
func Find(drivers []Driver, name string) (Driver, error) {
	i := slices.IndexFunc(drivers, func(d Driver) bool { return d.Name == name })
	if i < 0 {
		return Driver{}, fmt.Errorf("%w: store %q is not one of %v", ErrSpec, name, Names(drivers))
	}
	return drivers[i], nil
}

// Names lists the drivers' names.
func Names(drivers []Driver) []string {
	names := make([]string, len(drivers))
	for i, d := range drivers {
		names[i] = d.Name
	}
	return names
}

// Store is a queue under test.
type Store interface {
	// Producer returns a Commit for one goroutine.
	Producer() Commit
	// Take adds up to limit of the oldest events to the tally, and acknowledges
	// them. With none to give, it may either wait or return. One goroutine calls it.
	Take(ctx context.Context, limit int, tally *Tally) error
	Close() error
}

// Commit stores the bodies together, and keeps no reference to them.
type Commit func(bodies [][]byte) error

// Counters is a table under test, whose values are numbers.
type Counters interface {
	// Increment reads, adds one and commits, atomically. It is safe for concurrent use.
	Increment(key []byte) error
	Get(key []byte) (uint64, error)
	Close() error
}

// Tally sums up events. It reads each body's last byte, so that a store cannot win
// by never touching its values.
type Tally struct {
	Events int64
	Bytes  int64
	ends   uint64
}

// Add counts one event.
func (t *Tally) Add(body []byte) {
	t.Events++
	if n := len(body); n > 0 {
		t.Bytes += int64(n)
		t.ends += uint64(body[n-1])
	}
}
