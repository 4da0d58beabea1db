package main

import (
	"github.com/spf13/cobra"

	"github.com/walchan/walchan/channel/control"
)

func skipCommand() *cobra.Command {
	var offset uint64
	skip := control.Skip{Count: 1}
	cmd := newChangeVerb(&cobra.Command{
		Use:   "skip DIR",
		Short: "Acknowledge a poison event for a consumer",
		Long:  "Acknowledge an event on a consumer's behalf. The events around it are still delivered.",
		Example: `  walinspect dump queue --consumer shipper --max 1 --json > poison.jsonl
  walinspect skip queue --consumer shipper --offset 4711 --execute`,
	}, func(c *call, request control.Request) error {
		if skip.Count == 0 {
			return usagef("--count must be at least 1")
		}
		if c.given("offset") {
			skip.Offset = &offset
		}
		request.Skip = &skip
		return c.do(request)
	})
	requireConsumer(cmd, &skip.Consumer)
	addNumber(cmd, &offset, "offset", "skip the event at offset `N` (default: the consumer's first unacknowledged one)")
	addNumber(cmd, &skip.Count, "count", "skip `N` events in a row (default 1)")
	return cmd
}
