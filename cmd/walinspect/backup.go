package main

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/channel/backup"
	"github.com/walchan/walchan/channel/control"
	"github.com/walchan/walchan/cmd/walinspect/internal/show"
	"github.com/walchan/walchan/internal/disk"
)

func backupCommand() *cobra.Command {
	return newVerb(&cobra.Command{
		Use:   "backup DIR FILE",
		Short: "Copy the channel, at one position, into a file",
		Long: `Copy the events, consumers, views and limits, at one position, into a new file, or with - to
standard output. It needs the lock, or else an agent that serves. It needs no key.`,
		Example: `  walinspect backup queue /backups/queue.bak
  walinspect backup queue - | ssh other walinspect restore /var/lib/agent/queue -`,
	}, backUp)
}

func backUp(c *call) error {
	name := c.args[0]
	if name == standardStream && show.IsTerminal(os.Stdout) {
		return usagef("a backup is not for a terminal: name a file, or redirect the output")
	}
	ctx, stop := c.untilInterrupt()
	defer stop()
	var summary backup.Summary
	err := c.operate(c.change, func(op control.Operator, _ bool) error {
		return withNewFile(name, func(w io.Writer) (err error) {
			progress := show.NewProgress("backing up", show.UnknownTotal, true)
			defer progress.End()
			summary, err = op.Backup(ctx, io.MultiWriter(w, progress))
			return err
		})
	})
	if err != nil {
		return err
	}
	if name == standardStream {
		c.out = show.NewOutput(os.Stderr)
	}
	c.print(summary, func() {
		c.out.Linef("backed up %s in %s; a restore needs %s", show.Count(summary.Files, "file"), show.Size(summary.Bytes), show.Size(summary.FileBytes))
	})
	return nil
}

// withNewFile leaves a private file that survives a power cut, or none.
func withNewFile(name string, write func(io.Writer) error) error {
	if name == standardStream {
		return write(os.Stdout)
	}
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return adviseOn(err, fs.ErrExist, "a backup overwrites nothing: name a new file")
	}
	if err = write(f); err == nil {
		err = f.Sync()
	}
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(name))
	}
	return disk.OS().SyncDir(filepath.Dir(name))
}
