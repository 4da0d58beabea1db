package main

import (
	"cmp"
	"context"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/cmd/walinspect/internal/show"
)

// call is one run of a verb.
type call struct {
	*cobra.Command
	dir     string
	args    []string // those after DIR
	json    bool
	keyFile string
	out     *show.Output
	damaged bool
}

// newVerb completes a command whose Use is "VERB DIR", then any further arguments, in
// brackets if they are optional. It adds --json, and gives run a buffered output.
func newVerb(cmd *cobra.Command, run func(*call) error) *cobra.Command {
	c := &call{Command: cmd}
	cmd.Flags().BoolVar(&c.json, "json", false, "print JSON")
	cmd.Args = checkArgs
	cmd.ValidArgsFunction = completeArgs
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		c.dir, c.args, c.out = args[0], args[1:], show.NewOutput(os.Stdout)
		c.keyFile, _ = cmd.Flags().GetString(keyFileFlag) // empty where the verb has no such flag
		err := run(c)
		if err = cmp.Or(err, c.out.Flush()); err == nil && c.damaged {
			return errDamage
		}
		return err
	}
	return cmd
}

func checkArgs(cmd *cobra.Command, args []string) error {
	wanted := strings.Fields(cmd.Use)[1:]
	switch {
	case len(args) < len(wanted) && wanted[len(args)][0] != '[':
		return usagef("%s is missing", wanted[len(args)])
	case len(args) > len(wanted) && !strings.Contains(cmd.Use, "..."):
		return usagef("%q is one argument too many", args[len(wanted)])
	}
	for _, check := range []func() error{cmd.ValidateRequiredFlags, cmd.ValidateFlagGroups} {
		if err := check(); err != nil {
			return usageError{err}
		}
	}
	return nil
}

func (c *call) given(flag string) bool { return c.Flags().Changed(flag) }

// untilInterrupt is for a verb with something to tidy up. The others just die, as a
// channel allows at any moment. So does this one, at the second signal.
func (c *call) untilInterrupt() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(c.Context(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
