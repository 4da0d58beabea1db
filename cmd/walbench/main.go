// Command walbench measures walchan on this machine. With no arguments it gives a
// short tour, and checks that a killed writer loses nothing. docs/walbench.md is its
// manual.
package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/walchan/walchan/internal/bench"
)

func main() {
	serve()
	bench.Main(newCommand())
}

func drivers() []bench.Driver { return append(bench.Walchan(), bench.Floors()...) }

// serve does a child's work and exits, if this process is one.
func serve() {
	bench.Serve(drivers())
	bench.AsChild(victimVariable, writeUntilKilled)
}

// tourFlags are the flags that mean something without a workload.
var tourFlags = []string{"dir", "duration", "warmup", "repeats", "settle", "prime", "corpus", "seed"}

func newCommand() *cobra.Command {
	settings := bench.Defaults()
	cmd := bench.Command("walbench", &settings, drivers())
	cmd.Use, cmd.Args = "walbench [WORKLOAD...]", cobra.ArbitraryArgs
	cmd.Long = cmd.Short + ".\nWith none, put durably, kill a writer, recover, drain and check every event."
	measure := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return measure(cmd, args)
		}
		var stray []string
		cmd.Flags().Visit(func(f *pflag.Flag) {
			if !slices.Contains(tourFlags, f.Name) {
				stray = append(stray, "--"+f.Name)
			}
		})
		if len(stray) > 0 {
			return fmt.Errorf("%w: %s needs a workload, as in \"walbench put\"", bench.ErrSpec, strings.Join(stray, ", "))
		}
		return settings.Run(drivers(), func(runner *bench.Runner) error {
			return tour(cmd.Context(), cmd.OutOrStdout(), runner, settings.Base)
		})
	}
	return cmd
}
