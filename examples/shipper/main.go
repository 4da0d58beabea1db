// Command shipper follows log files and posts their lines to an HTTP endpoint.
//
//	shipper --dir /var/lib/shipper --url http://localhost:8080/logs '/var/log/app/*.log'
//
// A file's position commits with its lines, so each line is stored exactly once,
// wherever the process is killed. It is posted at least once, and a repeat has the
// same id. README.md beside this file has the details.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/control"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := newCommand().ExecuteContext(ctx)
	stop()
	if err != nil {
		os.Exit(1)
	}
}

type config struct {
	dir, url         string
	patterns         []string
	maxBytes         int64
	poll, rotateWait time.Duration
}

func newCommand() *cobra.Command {
	var c config
	cmd := &cobra.Command{
		Use:          "shipper --dir DIR --url URL PATTERN...",
		Short:        "Follow log files and post their lines to an HTTP endpoint",
		Args:         cobra.MinimumNArgs(1),
		SilenceUsage: true,
		RunE: func(cmd *cobra.Command, patterns []string) error {
			c.patterns = patterns
			return run(cmd.Context(), c)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&c.dir, "dir", "", "where to keep the queue and the dead letters")
	flags.StringVar(&c.url, "url", "", "the endpoint")
	flags.Int64Var(&c.maxBytes, "max-bytes", 1<<30, "the size of the queue at which reading pauses")
	flags.DurationVar(&c.poll, "poll", 250*time.Millisecond, "how often to look for new lines")
	flags.DurationVar(&c.rotateWait, "rotate-wait", time.Minute, "how long a renamed or deleted file may be quiet before it is let go")
	return cmd
}

func (c config) validate() error {
	if u, err := url.Parse(c.url); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("--url must start with http:// or https://, and name a host")
	}
	if c.dir == "" {
		return errors.New("--dir is missing")
	}
	if c.maxBytes < 16*maxLine {
		return fmt.Errorf("--max-bytes must be at least %d", 16*maxLine)
	}
	if c.poll <= 0 || c.rotateWait <= 0 {
		return errors.New("--poll and --rotate-wait must be above zero")
	}
	for _, pattern := range c.patterns {
		if _, err := filepath.Glob(pattern); err != nil {
			return fmt.Errorf("%q: %w", pattern, err)
		}
	}
	return nil
}

// run returns nil once ctx has ended.
func run(ctx context.Context, c config) (err error) {
	if err := c.validate(); err != nil {
		return err
	}
	queue, err := channel.Open(filepath.Join(c.dir, "queue"), channel.Options{MaxBytes: c.maxBytes})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, queue.Close()) }()
	dead, err := channel.Open(filepath.Join(c.dir, "dead"), channel.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, dead.Close()) }()
	positions, err := changelog.OpenTable(queue, "positions")
	if err != nil {
		return err
	}
	consumer, err := queue.Consumer("http", channel.ConsumerOptions{})
	if err != nil {
		return err
	}
	if _, err := control.Serve(queue); err != nil {
		slog.Warn("walinspect cannot reach this agent", "error", err)
	}

	group, running := errgroup.WithContext(ctx)
	group.Go(func() error { return newFollower(c, queue, positions).run(running) })
	group.Go(func() error { return newPoster(c.url, consumer, dead).run(running) })
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}
