// Command walrelay drains a channel into a NATS JetStream stream, and exits.
// docs/jetstream.md is its manual.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/integrations/jetstream"
	"github.com/walchan/walchan/internal/keyfile"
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
	server
	subject, consumer    string
	deadLetters, keyFile string
	create               bool
}

func newCommand() *cobra.Command {
	var c config
	cmd := &cobra.Command{
		Use:   "walrelay --subject SUBJECT DIR",
		Short: "Drain a channel into a NATS JetStream stream",
		Long: "Drain a channel into a NATS JetStream stream, in order, waiting out any outage.\n" +
			"It exits with 0 once the stream has every event that is not set aside.",
		Args:         cobra.ExactArgs(1),
		SilenceUsage: true,
		RunE:         func(cmd *cobra.Command, args []string) error { return c.run(cmd, args[0]) },
	}
	flags := cmd.Flags()
	flags.StringVar(&c.subject, "subject", "", "where to publish; a stream must capture it")
	flags.StringVar(&c.consumer, "consumer", "jetstream", "the consumer whose events to publish")
	flags.BoolVar(&c.create, "create", false, "create the consumer even if the channel has others")
	flags.StringVar(&c.deadLetters, "dead-letters", "", "the channel for events that the server can never accept (default DIR.dead)")
	flags.StringVar(&c.keyFile, "key-file", "", "the keys of an encrypted channel, which also encrypt the dead letters")
	c.addFlags(flags)
	cobra.CheckErr(cmd.MarkFlagRequired("subject"))
	cmd.MarkFlagsRequiredTogether("tlscert", "tlskey")
	return cmd
}

func (c config) run(cmd *cobra.Command, dir string) (err error) {
	log := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	opts := jetstream.Options{Subject: c.subject, Logger: log}
	if err := opts.Validate(); err != nil {
		return err
	}
	var keys []channel.Key
	if c.keyFile != "" {
		if keys, err = keyfile.Read(c.keyFile); err != nil {
			return err
		}
	}
	ch, err := channel.Open(dir, channel.Options{MustExist: true, Keys: keys})
	if errors.Is(err, channel.ErrLocked) {
		return fmt.Errorf("%w; a running agent relays its own channel, with jetstream.Run", err)
	} else if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ch.Close()) }()
	conn, err := c.connect(log)
	if err != nil {
		return err
	}
	defer conn.Close()
	consumer, err := c.findConsumer(ch)
	if err != nil {
		return err
	}
	if c.deadLetters == "" {
		c.deadLetters = ch.Dir() + ".dead"
	}
	if opts.DeadLetters, err = channel.Open(c.deadLetters, channel.Options{Keys: keys}); err != nil {
		return fmt.Errorf("dead letters: %w", err)
	}
	defer func() { err = errors.Join(err, opts.DeadLetters.Close()) }()

	waiting, deadBefore := consumer.Available(), opts.DeadLetters.Stats().Next
	err = jetstream.Drain(cmd.Context(), consumer, conn, opts)
	left := consumer.Available()
	_, printErr := fmt.Fprintf(cmd.OutOrStdout(), "%d events done, %d of them set aside; %d left\n",
		waiting-left, opts.DeadLetters.Stats().Next-deadBefore, left)
	return errors.Join(err, printErr)
}

// findConsumer does not let a mistyped name create a consumer, which would publish
// events again, and then keep every later one on the agent's disk.
func (c config) findConsumer(ch *channel.Channel) (*channel.Consumer, error) {
	names, err := ch.Consumers()
	if err != nil {
		return nil, err
	}
	consumer, err := ch.Consumer(c.consumer, channel.ConsumerOptions{MustExist: len(names) > 0 && !c.create})
	if errors.Is(err, channel.ErrNotFound) {
		return nil, fmt.Errorf("%w: give --consumer one of %q, or add --create", err, names)
	}
	return consumer, err
}
