package targets

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/walchan/walchan/internal/bench"
)

// scripted answers with fixed results, and keeps as a Runner does.
type scripted map[string]bench.Result

func (s scripted) Measure(_ context.Context, specs []bench.Spec, keep func(*bench.Series, []*bench.Series) bool) ([]*bench.Series, error) {
	var field []*bench.Series
	for _, spec := range specs {
		field = append(field, &bench.Series{Spec: spec, Runs: []bench.Result{s[spec.Store]}})
	}
	for _, series := range field {
		if keep(series, field) {
			series.Runs = append(series.Runs, series.Runs[0])
		}
	}
	return field, nil
}

func result(rate int64, p999 time.Duration) bench.Result {
	return bench.Result{Elapsed: time.Second, Events: rate, Ops: 1, Latency: bench.Latency{P999: p999}, DeviceBytes: bench.Unknown}
}

func judged(t *testing.T, ours bench.Result, id string) (*Judge, []string) {
	t.Helper()
	j := &Judge{
		Measurer: scripted{
			bench.Borrowing: ours,
			"fast":          result(1000, 4*time.Millisecond), "steady": result(700, 3*time.Millisecond),
			"slow": result(100, time.Millisecond), "bare": result(2000, 0), "unsafe": result(9000, 0),
		},
		Ours: []bench.Driver{{Name: bench.Borrowing, Durable: true}},
		Rivals: []bench.Driver{
			{Name: "slow", Durable: true}, {Name: "fast", Durable: true}, {Name: "steady", Durable: true},
			{Name: "bare", Durable: true, Floor: true}, {Name: "unsafe", NoWait: true},
		},
	}
	rows := Rows(bench.Defaults().Base)
	verdicts, err := j.Row(t.Context(), rows[slices.IndexFunc(rows, func(r Row) bool { return r.ID == id })])
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, v := range verdicts {
		lines = append(lines, v.String())
	}
	return j, lines
}

func TestVerdicts(t *testing.T) {
	for _, c := range []struct {
		row  string
		ours bench.Result
		want []string
	}{
		{"durable-64x1-growing", result(2000, 0), []string{"| durable-64x1-growing | events/s | 2,000 ±0% | fast 1,000 ±0% | 2.00x | 2x | met |"}},
		{"durable-64x1-flowing", result(1999, 0), []string{"| durable-64x1-flowing | events/s | 2,000 ±0% | fast 1,000 ±0% | 1.99x | 2x | missed |"}},
		{"durable-1x1-growing", result(1500, 0), []string{
			"| durable-1x1-growing | events/s | 1,500 ±0% | fast 1,000 ±0% | 1.50x | ahead | met |",
			"| durable-1x1-growing | events/s | 1,500 ±0% | bare 2,000 ±0% | 0.75x | 90% of the floor | missed |",
		}},
		// The best at latency is not the best at rate, and one that cannot keep up is no rival.
		{"p999-64x1", result(2000, 2*time.Millisecond), []string{"| p999-64x1 | p99.9 | 2ms ±0% | steady 3ms ±0% | 1.50x | half the best peer's | missed |"}},
		{"device-1x1", result(1, 0), []string{"| device-1x1 | device B/op beyond the payload | unknown |  |  | at most 8,192 | not measured |"}},
		{"table", result(1, 0), []string{"| table | events/s |  |  |  | 2x Pebble | not measured |"}},
		{"idle", bench.Result{Wakeups: 1}, []string{
			"| idle | bytes written | 0 |  |  | at most 0 | met |",
			"| idle | wake-ups | 1 |  |  | at most 0 | missed |",
		}},
	} {
		if _, got := judged(t, c.ours, c.row); !slices.Equal(got, c.want) {
			t.Errorf("got  %q\nwant %q", got, c.want)
		}
	}
}

func TestOnlyPeersFarBehindAreNotRepeated(t *testing.T) {
	j, _ := judged(t, result(1, 0), "durable-1x1-growing")
	for store, want := range map[string]int{bench.Borrowing: 2, "fast": 2, "steady": 2, "bare": 2, "slow": 1} {
		if got := len(seriesOf(store, j.Series).Runs); got != want {
			t.Errorf("%s ran %d times, want %d", store, got, want)
		}
	}
}

func TestLatencyIsMeasuredAtHalfTheBestPeersRate(t *testing.T) {
	j, _ := judged(t, result(5000, 0), "p999-8x100")
	if got := j.Series[len(j.Series)-1].Spec.Rate; got != 500 {
		t.Errorf("the rate offered is %d", got)
	}
}
