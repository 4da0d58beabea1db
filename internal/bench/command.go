package bench

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
)

// Main runs a command and exits. An interrupt cancels the command's context, so
// that it removes its scratch folder.
func Main(cmd *cobra.Command) {
	cmd.SilenceUsage = true
	cmd.CompletionOptions.DisableDefaultCmd = true
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := cmd.ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}

// Run gives the work a Runner, once the settings have proved usable, and removes
// its scratch folder afterwards.
func (s Settings) Run(drivers []Driver, work func(*Runner) error) error {
	if err := s.Base.Validate(); err != nil {
		return err
	}
	if _, err := LoadCorpus(s.Base); err != nil {
		return err
	}
	runner, err := NewRunner(s, drivers)
	if err != nil {
		return err
	}
	return errors.Join(work(runner), runner.Close())
}

// plan is the flags of Command.
type plan struct {
	*Settings
	producers, batches []int
	size, backlog      Bytes
	stores             []string
	format             string
}

// Command measures the workloads that its arguments name, on the drivers. It keeps
// its common flags in settings.
func Command(name string, settings *Settings, drivers []Driver) *cobra.Command {
	p := plan{Settings: settings, backlog: Bytes(settings.Base.Backlog)}
	cmd := &cobra.Command{
		Use:   name + " WORKLOAD...",
		Short: fmt.Sprintf("Measure any of the workloads %v", workloads),
		Args:  cobra.MinimumNArgs(1),
		RunE:  func(cmd *cobra.Command, args []string) error { return p.run(cmd, args, drivers) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.IntSliceVarP(&p.producers, "producers", "p", []int{1}, "goroutines that commit; a list measures each")
	flags.IntSliceVarP(&p.batches, "batch", "b", []int{1}, "events in a commit; a list measures each")
	flags.Var(&p.size, "size", "bytes in an event, such as 64KiB (default one line)")
	flags.Var((*syncMode)(&p.Base.SyncInterval), "sync", `"durable", or an interval such as 1s`)
	flags.StringVar(&p.Base.Codec, "codec", "", "compress with s2 or zstd")
	flags.IntVar(&p.Base.Rate, "rate", 0, "offer this many events a second, and time from the intended send")
	flags.IntVar(&p.Base.Take, "take", p.Base.Take, "the most events in a take")
	flags.Var(&p.backlog, "backlog", "payload stored for drain, recover, memory and a cold put")
	flags.BoolVar(&p.Base.Cold, "cold", false, "evict the backlog from the page cache before the run")
	flags.StringSliceVar(&p.stores, "stores", nil, fmt.Sprintf("only these of %v", Names(drivers)))
	flags.StringVar(&p.format, "format", "table", "table, json or benchstat")
	settings.Bind(flags)
	return cmd
}

func (p *plan) run(cmd *cobra.Command, args []string, drivers []Driver) error {
	write, ok := formats[p.format]
	if !ok {
		return fmt.Errorf("%w: format %q is not one of %v", ErrSpec, p.format, slices.Sorted(maps.Keys(formats)))
	}
	chosen, err := Choose(drivers, p.stores)
	if err != nil {
		return err
	}
	specs, err := p.specs(args, chosen)
	if err != nil {
		return err
	}
	settings := *p.Settings
	settings.Base = specs[0]
	return settings.Run(drivers, func(runner *Runner) error {
		series, err := runner.Measure(cmd.Context(), specs, nil)
		if err != nil {
			return err
		}
		report := Report{runner.Machine, series}
		if err := write(report, cmd.OutOrStdout()); err != nil || p.Chart == "" {
			return err
		}
		return WriteChart(p.Chart, report.Machine, report.panels())
	})
}

// Choose returns the drivers of those names, or all for none.
func Choose(drivers []Driver, names []string) ([]Driver, error) {
	for _, name := range names {
		if _, err := Find(drivers, name); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(slices.Clone(drivers), func(d Driver) bool {
		return len(names) > 0 && !slices.Contains(names, d.Name)
	}), nil
}

// specs crosses the workloads with the shapes and with the stores that can run them.
func (p *plan) specs(names []string, drivers []Driver) ([]Spec, error) {
	var specs []Spec
	for _, name := range names {
		for _, spec := range p.shapes(Workload(name)) {
			if err := spec.Validate(); err != nil {
				return nil, err
			}
			able := spec.On(drivers)
			if len(able) == 0 {
				return nil, fmt.Errorf("%w: none of %v can run %s", ErrSpec, Names(drivers), spec.Name())
			}
			specs = append(specs, able...)
		}
	}
	return specs, nil
}

func (p *plan) shapes(workload Workload) []Spec {
	spec := p.Base
	spec.Workload, spec.Size, spec.Backlog = workload, int(min(p.size, maxCommitBytes+1)), int64(p.backlog)
	if !spec.commits() {
		return []Spec{spec}
	}
	var shapes []Spec
	for _, spec.Producers = range p.producers {
		for _, spec.Batch = range p.batches {
			shapes = append(shapes, spec)
		}
	}
	return shapes
}
