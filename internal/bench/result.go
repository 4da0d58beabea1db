package bench

import (
	"slices"
	"strconv"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"github.com/dustin/go-humanize"
)

// Unknown stands for a count that this system does not keep.
const Unknown = -1

// Result is what one run measured.
type Result struct {
	Elapsed time.Duration `json:"elapsed_ns"`
	Events  int64         `json:"events"`
	Bytes   int64         `json:"bytes"` // of payload
	// Ops counts commits; in a drain, takes. Latency, allocations and device bytes
	// are all per op.
	Ops         int64   `json:"ops"`
	Latency     Latency `json:"latency"`
	Allocs      int64   `json:"allocs"`       // by the whole process
	AllocBytes  int64   `json:"alloc_bytes"`  // likewise
	DeviceBytes int64   `json:"device_bytes"` // written by anyone to the device, or Unknown

	Heap     int64 `json:"heap,omitempty"`     // memory: peak growth
	Resident int64 `json:"resident,omitempty"` // memory: the process's peak, or Unknown
	Wakeups  int64 `json:"wakeups,omitempty"`  // idle: context switches
	Written  int64 `json:"written,omitempty"`  // idle: bytes written or dirtied
}

// Latency sums up the timed ops.
type Latency struct {
	Samples int64         `json:"samples"`
	P50     time.Duration `json:"p50_ns"`
	P90     time.Duration `json:"p90_ns"`
	P99     time.Duration `json:"p99_ns"`
	P999    time.Duration `json:"p999_ns"`
	Max     time.Duration `json:"max_ns"`
}

// stopwatch keeps durations of up to an hour, to within 1%.
type stopwatch struct{ histogram *hdrhistogram.Histogram }

func newStopwatch() stopwatch { return stopwatch{hdrhistogram.New(1, int64(time.Hour), 2)} }

func (s stopwatch) record(d time.Duration) {
	_ = s.histogram.RecordValue(int64(min(max(d, 0), time.Hour))) // fails only out of range
}

func (s stopwatch) latency() Latency {
	h := s.histogram
	at := func(p float64) time.Duration { return time.Duration(h.ValueAtPercentile(p)) }
	return Latency{h.TotalCount(), at(50), at(90), at(99), at(99.9), time.Duration(h.Max())}
}

// Series is the repeated runs of one Spec.
type Series struct {
	Spec       Spec     `json:"spec"`
	Durability string   `json:"durability"`
	Runs       []Result `json:"runs"`
}

// Figure is a metric over a series. A negative one is unknown.
type Figure struct {
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
	Runs   int     `json:"runs"`
}

// Figure applies the metric to each run, of which there is at least one.
func (s *Series) Figure(m Metric) Figure {
	n := len(s.Runs)
	values := make([]float64, n)
	for i, r := range s.Runs {
		values[i] = m.Of(r)
	}
	slices.Sort(values)
	return Figure{(values[(n-1)/2] + values[n/2]) / 2, values[0], values[n-1], n}
}

// Metric is one number that a Result yields.
type Metric struct {
	Name   string
	Unit   string // as benchstat wants it
	Higher bool   // more is better
	Of     func(Result) float64
	format func(float64) string
}

// The metrics.
var (
	EventRate = Metric{"events/s", "events/s", true, func(r Result) float64 { return perSecond(r.Events, r) }, count}
	byteRate  = Metric{"MB/s", "MB/s", true, func(r Result) float64 { return perSecond(r.Bytes, r) / 1e6 }, number}
	Elapsed   = Metric{"time", "ns/op", false, func(r Result) float64 { return float64(r.Elapsed) }, duration}

	P50     = Metric{"p50", "p50-ns", false, func(r Result) float64 { return float64(r.Latency.P50) }, duration}
	p90     = Metric{"p90", "p90-ns", false, func(r Result) float64 { return float64(r.Latency.P90) }, duration}
	p99     = Metric{"p99", "p99-ns", false, func(r Result) float64 { return float64(r.Latency.P99) }, duration}
	P999    = Metric{"p99.9", "p99.9-ns", false, func(r Result) float64 { return float64(r.Latency.P999) }, duration}
	slowest = Metric{"max", "max-ns", false, func(r Result) float64 { return float64(r.Latency.Max) }, duration}

	Allocs      = Metric{"allocs/op", "allocs/op", false, func(r Result) float64 { return perOp(r.Allocs, r) }, number}
	allocBytes  = Metric{"B/op", "B/op", false, func(r Result) float64 { return perOp(r.AllocBytes, r) }, number}
	DeviceBytes = Metric{"device B/op", "device-B/op", false, func(r Result) float64 { return perOp(r.DeviceBytes, r) }, whole}
	// Overhead is what a commit sends to the device beyond its payload.
	Overhead = Metric{"device B/op beyond the payload", "overhead-B/op", false, func(r Result) float64 {
		if r.DeviceBytes == Unknown {
			return Unknown
		}
		return perOp(max(r.DeviceBytes-r.Bytes, 0), r)
	}, whole}

	Heap     = Metric{"heap", "heap-B", false, func(r Result) float64 { return float64(r.Heap) }, size}
	Resident = Metric{"resident", "resident-B", false, func(r Result) float64 { return float64(r.Resident) }, size}
	Wakeups  = Metric{"wake-ups", "wakeups", false, func(r Result) float64 { return float64(r.Wakeups) }, whole}
	Written  = Metric{"bytes written", "written-B", false, func(r Result) float64 { return float64(r.Written) }, whole}
)

// metricsOf lists what is worth showing of a workload, the headline first.
func metricsOf(w Workload) []Metric {
	switch w {
	case Recover:
		return []Metric{Elapsed, Allocs, allocBytes, DeviceBytes}
	case Memory:
		return []Metric{Resident, Heap, EventRate, byteRate}
	case Idle:
		return []Metric{Wakeups, Written}
	}
	return []Metric{EventRate, byteRate, P50, p90, p99, P999, slowest, Allocs, allocBytes, DeviceBytes}
}

// Format words a value of the metric.
func (m Metric) Format(v float64) string {
	if v < 0 {
		return "unknown"
	}
	return m.format(v)
}

// Advantage is how many times better a is than b.
func (m Metric) Advantage(a, b float64) float64 {
	if m.Higher {
		return a / b
	}
	return b / a
}

func perSecond(n int64, r Result) float64 { return float64(n) / max(r.Elapsed, 1).Seconds() }

func perOp(n int64, r Result) float64 {
	if n == Unknown {
		return Unknown
	}
	return float64(n) / float64(max(r.Ops, 1))
}

// significant rounds to three digits, which is more than any run repeats to.
func significant(v float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	return rounded
}

func number(v float64) string   { return humanize.Commaf(significant(v)) }
func count(v float64) string    { return whole(significant(v)) }
func whole(v float64) string    { return humanize.Comma(int64(v + 0.5)) }
func duration(v float64) string { return time.Duration(significant(v)).String() }
func size(v float64) string     { return humanize.IBytes(uint64(v)) }
