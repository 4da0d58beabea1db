// Command benchmarks measures walchan beside other Go stores, and says of each
// speed target whether it is met. docs/walbench.md is its manual.
package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/benchmarks/peers"
	"github.com/walchan/walchan/benchmarks/targets"
	"github.com/walchan/walchan/internal/bench"
)

func main() {
	bench.Serve(drivers())
	bench.Main(newCommand())
}

func drivers() []bench.Driver { return slices.Concat(bench.Walchan(), peers.All(), bench.Floors()) }

// options are the flags of the table of targets.
type options struct {
	bench.Settings
	rows, peers                  []string
	big, thorough, list, details bool
	json                         string
}

func newCommand() *cobra.Command {
	o := options{Settings: bench.Defaults()}
	cmd := &cobra.Command{
		Use:   "benchmarks",
		Short: "Measure walchan against its targets, and print a Markdown table",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&o.rows, "rows", nil, "only rows that match these `patterns`, such as 'durable-*-growing'")
	flags.StringSliceVar(&o.peers, "peers", nil, fmt.Sprintf(`only these of %v, or "none"`, bench.Names(rivals())))
	flags.BoolVar(&o.big, "big", false, "include the rows that store 10 GiB")
	flags.BoolVar(&o.thorough, "thorough", false, "repeat even counts, and peers that the first round leaves far behind")
	flags.BoolVar(&o.list, "list", false, "print the rows' names, and measure nothing")
	flags.BoolVar(&o.details, "details", false, "also print every store's figures")
	flags.StringVar(&o.json, "json", "", "write the verdicts and every run to this `file`")
	flags.Var((*bench.Bytes)(&o.Base.Backlog), "backlog", "payload stored for the rows that drain")
	o.Bind(flags)
	cmd.AddCommand(bench.Command("run", new(bench.Defaults()), drivers()))
	return cmd
}

func rivals() []bench.Driver { return append(peers.All(), bench.Floors()...) }

// chooseRows returns the rows that match. A big row needs --big, or its exact name.
func (o *options) chooseRows() ([]targets.Row, error) {
	all := targets.Rows(o.Base)
	matches := func(pattern string, row targets.Row) bool {
		ok, _ := path.Match(pattern, row.ID) // a bad pattern matches nothing
		return pattern == row.ID || ok && (o.big || o.list || !row.Big)
	}
	patterns := o.rows
	if len(patterns) == 0 {
		patterns = []string{"*"}
	}
	for _, pattern := range patterns {
		if !slices.ContainsFunc(all, func(row targets.Row) bool { return matches(pattern, row) }) {
			return nil, fmt.Errorf("%w: no row matches %q: see --list and --big", bench.ErrSpec, pattern)
		}
	}
	return slices.DeleteFunc(all, func(row targets.Row) bool {
		return !slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, row) })
	}), nil
}

func (o *options) run(cmd *cobra.Command) error {
	rows, err := o.chooseRows()
	if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	if o.list {
		for _, row := range rows {
			if _, err := fmt.Fprintln(out, row.ID); err != nil {
				return err
			}
		}
		return nil
	}
	judge := targets.Judge{Ours: bench.Walchan(), Thorough: o.thorough}
	if !slices.Equal(o.peers, []string{"none"}) {
		if judge.Rivals, err = bench.Choose(rivals(), o.peers); err != nil {
			return err
		}
	}
	return o.Run(drivers(), func(runner *bench.Runner) error {
		judge.Measurer = runner
		if _, err := fmt.Fprintf(out, "%s\n\n%s\n", runner.Machine, targets.Heading); err != nil {
			return err
		}
		var verdicts []targets.Verdict
		var failures error // a row that fails does not cost the others
		for _, row := range rows {
			judged, err := judge.Row(cmd.Context(), row)
			failures = errors.Join(failures, err)
			if cmd.Context().Err() != nil {
				break
			}
			for _, v := range judged {
				if _, err := fmt.Fprintln(out, v); err != nil {
					return err
				}
			}
			verdicts = append(verdicts, judged...)
		}
		return errors.Join(failures, o.write(out, bench.Report{Machine: runner.Machine, Series: judge.Series}, verdicts, judge.Panels))
	})
}

// write produces what the flags ask for besides the table.
func (o *options) write(out io.Writer, report bench.Report, verdicts []targets.Verdict, panels []bench.Panel) error {
	var errs []error
	if o.details {
		details := bytes.NewBufferString("\n")
		errs = append(errs, report.WriteTable(details))
		_, err := details.WriteTo(out)
		errs = append(errs, err)
	}
	if o.Chart != "" {
		errs = append(errs, bench.WriteChart(o.Chart, report.Machine, panels))
	}
	if o.json != "" {
		encoded, err := json.MarshalIndent(struct {
			Verdicts []targets.Verdict `json:"verdicts"`
			bench.Report
		}{verdicts, report}, "", "  ")
		errs = append(errs, err, os.WriteFile(o.json, encoded, 0o666))
	}
	return errors.Join(errs...)
}
