package main

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/walchan/walchan/internal/bench"
)

const manyProducers = 64

// tour is what walbench does with no arguments.
func tour(ctx context.Context, out io.Writer, runner *bench.Runner, base bench.Spec) error {
	if _, err := fmt.Fprintf(out, "%s\n\nDurable puts, one log line in each commit\n", runner.Machine); err != nil {
		return err
	}
	base.Store = bench.Borrowing
	many := base
	many.Producers = manyProducers
	series, err := runner.Measure(ctx, []bench.Spec{base, many}, nil)
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(out, "%s\nkill -9 under %d durable writers\n", describePuts(series[0], series[1]), writers); err != nil {
		return err
	}

	v := victim{Dir: filepath.Join(runner.Scratch, "killed"), Spec: base}
	confirmed, err := v.kill(ctx)
	if err != nil {
		return err
	}
	found, err := v.examine(ctx, confirmed)
	if err != nil {
		return err
	}
	_, err = io.WriteString(out, found.String())
	return err
}

func describePuts(one, many *bench.Series) string {
	var text strings.Builder
	for _, s := range []*bench.Series{one, many} {
		median := func(m bench.Metric) string { return m.Format(s.Figure(m).Median) }
		fmt.Fprintf(&text, "  %2d at once  %9s events/s %-5s p50 %-7s p99.9 %-7s %6s device bytes per commit\n",
			s.Spec.Producers, median(bench.EventRate), s.Figure(bench.EventRate).Spread(),
			median(bench.P50), median(bench.P999), median(bench.DeviceBytes))
	}
	fmt.Fprintf(&text, "  %d producers reach %.1f times the rate of one\n", many.Spec.Producers,
		bench.EventRate.Advantage(many.Figure(bench.EventRate).Median, one.Figure(bench.EventRate).Median))
	return text.String()
}

func (f findings) String() string {
	var text strings.Builder
	from := "the segments alone"
	if f.recovery.Region != "" {
		from = f.recovery.Region
	}
	fmt.Fprintf(&text, "  killed      after %s puts had returned\n", humanize.Comma(f.confirmed))
	fmt.Fprintf(&text, "  recovered   in %s from %s: %s frames replayed, %d cut\n", bench.Elapsed.Format(float64(f.recovery.Duration)),
		from, humanize.Comma(int64(f.recovery.Replayed)), f.recovery.Cut)
	for _, passed := range f.recovery.PassedOver {
		fmt.Fprintf(&text, "  passed over %s: %s\n", passed.Name, passed.Reason)
	}
	fmt.Fprintf(&text, "  drained     %s events, at %s a second\n", humanize.Comma(f.drained.Events), bench.EventRate.Format(bench.EventRate.Of(f.drained)))
	fmt.Fprintf(&text, "  checked     every event, byte for byte and in order: none lost, and %d more stored as the kill came\n", f.drained.Events-f.confirmed)
	return text.String()
}
