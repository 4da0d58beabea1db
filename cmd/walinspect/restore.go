package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/channel/backup"
	"github.com/walchan/walchan/cmd/walinspect/internal/show"
)

func restoreCommand() *cobra.Command {
	return newVerb(&cobra.Command{
		Use:   "restore DIR FILE",
		Short: "Make a channel from a backup",
		Long: `Make a channel, in a directory that is empty or absent, from a backup file, or with - from
standard input. A backup that was cut or altered leaves nothing behind.`,
		Example: "  walinspect restore queue /backups/queue.bak",
	}, restore)
}

func restore(c *call) error {
	total, err := sizeOf(c.args)
	if err != nil {
		return err
	}
	ctx, stop := c.untilInterrupt()
	defer stop()
	var summary backup.Summary
	err = withInput(c.args[0], func(r io.Reader) (err error) {
		progress := show.NewProgress("restoring", total, true)
		defer progress.End()
		summary, err = backup.Restore(ctx, io.TeeReader(r, progress), c.dir)
		return err
	})
	if err != nil {
		return adviseOn(adviseOn(err, backup.ErrNotEmpty, "a restore overwrites nothing: name a new or empty directory"),
			backup.ErrCorrupt, "nothing was restored: check that the file is a backup, and that all of it was copied")
	}
	c.print(summary, func() {
		c.out.Linef("restored %s, %s in all", show.Count(summary.Files, "file"), show.Size(summary.FileBytes))
	})
	return nil
}
