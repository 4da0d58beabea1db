package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/cmd/walinspect/internal/show"
	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

func repairCommand() *cobra.Command {
	var (
		opts    replay.RepairOptions
		execute bool
	)
	cmd := newVerb(&cobra.Command{
		Use:   "repair DIR",
		Short: "Make a damaged channel sound, and keep every readable event",
		Long: `Plan the repair of a damaged channel, and with --execute carry it out. It copies each file before
it changes it, keeps every readable event at its offset, and rebuilds both regions. It can be killed
and run again. It needs the lock, and no key. It exits 1 while the damage remains.`,
		Example: `  walinspect repair queue
  walinspect repair queue --execute --keep-in /mnt/spare`,
	}, func(c *call) error { return repair(c, opts, execute) })
	addExecute(cmd, &execute)
	cmd.Flags().StringVar(&opts.KeepIn, "keep-in", "", "put the copies in a new folder in `DIRECTORY` (default: DIR)")
	cobra.CheckErr(cmd.MarkFlagDirname("keep-in"))
	return cmd
}

// repaired is what repair reports.
type repaired struct {
	*replay.Repair
	Executed bool           `json:"executed"`
	After    *replay.Report `json:"after,omitempty"`
}

func repair(c *call, opts replay.RepairOptions, execute bool) (err error) {
	if err := checkOwner(c.dir); err != nil { // even a plan makes the lock file if that is missing
		return err
	}
	var stages stageProgress
	opts.Progress = stages.show
	plan, err := replay.PlanRepair(c.Context(), c.dir, opts)
	if stages.end(); err != nil {
		return adviseOn(err, channel.ErrLocked, "stop the agent first; `walinspect verify DIR` works beside it")
	}
	defer func() { err = errors.Join(err, plan.Close()) }()
	result := repaired{Repair: plan}
	if !c.json {
		printPlan(c.out, plan)
	}
	if execute && !plan.Found.Sound {
		if err := c.out.Flush(); err != nil {
			return err
		}
		result.After, err = plan.Execute(c.Context())
		if stages.end(); err != nil {
			return adviseOn(err, wal.ErrNoSpace, "free some space, or put the copies on another volume with --keep-in, and run it again")
		}
		result.Executed = true
	}
	c.print(result, func() {
		if result.Executed {
			c.out.Linef("repaired; the files as they were are in %s", plan.Copies)
			printReport(c.out, result.After)
		} else if plan.Found.Sound {
			c.out.Linef("nothing to do")
		}
	})
	if !plan.Found.Sound && !result.Executed {
		return advisedError{errDamage, notExecuted}
	}
	return nil
}

func printPlan(out *show.Output, plan *replay.Repair) {
	printReport(out, plan.Found)
	if len(plan.Steps) > 0 {
		out.Linef("plan, with %s of copies:", show.Size(plan.CopyBytes))
	}
	for _, step := range plan.Steps {
		out.Linef("  %s", step)
	}
}
