package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/control"
)

const executeFlag = "execute"

func addExecute(cmd *cobra.Command, execute *bool) {
	cmd.Flags().BoolVar(execute, executeFlag, false, "carry out the plan; without this, nothing changes")
}

// operate gives use the running agent's channel or, if no agent answers, the one that
// open opens here.
func (c *call) operate(open func(func(*channel.Channel) error) error, use func(op control.Operator, live bool) error) error {
	agent, unserved := control.Dial(c.Context(), c.dir)
	if unserved == nil {
		return use(agent, true)
	}
	err := open(func(ch *channel.Channel) error { return use(control.Local(ch), false) })
	if errors.Is(err, channel.ErrLocked) {
		return advisedError{
			fmt.Errorf("another process has %s open, and %w", c.dir, unserved),
			"nothing was changed: stop the agent and run this again, or have it call control.Serve",
		}
	}
	return err
}

// newChangeVerb completes a command that prints a plan, and with --execute carries it out.
func newChangeVerb(cmd *cobra.Command, run func(*call, control.Request) error) *cobra.Command {
	var request control.Request
	addExecute(cmd, &request.Execute)
	return newVerb(cmd, func(c *call) error { return run(c, request) })
}

// outcome is what a changing verb reports.
type outcome struct {
	control.Outcome
	// Live is true if the running agent answered.
	Live bool `json:"live"`
}

func (c *call) do(request control.Request) error {
	open := c.read
	if request.Execute {
		open = c.change
	}
	var result outcome
	err := c.operate(open, func(op control.Operator, live bool) (err error) {
		result.Live = live
		result.Outcome, err = op.Do(c.Context(), request)
		return err
	})
	if err != nil {
		return err
	}
	c.print(result, func() {
		c.out.Linef("plan: %s", result.Action)
		t := c.out.Table()
		for _, change := range result.Changes {
			name, spell := describeField(change.Field)
			t.Row("  "+name, spell(change.From)+" -> "+spell(change.To))
		}
		t.End()
		for _, note := range result.Notes {
			c.out.Linef("note: %s", note)
		}
		c.out.Linef("%s", result.verdict())
	})
	return nil
}

func (o outcome) verdict() string {
	switch {
	case o.Executed && o.Live:
		return "done, by the running agent"
	case o.Executed:
		return "done"
	case o.Needed:
		return notExecuted
	}
	return "nothing to do"
}

const notExecuted = "nothing was changed: add --execute to do it"
