package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/channel/control"
)

func seekCommand() *cobra.Command {
	var (
		seek   control.Seek
		offset uint64
		at     time.Time
	)
	cmd := newChangeVerb(&cobra.Command{
		Use:   "seek DIR",
		Short: "Move a consumer to an offset or a time",
		Long: `Move a consumer. All before the startpoint counts as acknowledged, and nothing from there on.
It can go back only as far as events are kept: see --retain-age in "walinspect limits".`,
		Example: `  walinspect seek queue --consumer shipper --time 1h
  walinspect seek queue --consumer shipper --offset 5000 --execute`,
	}, func(c *call, request control.Request) error {
		if c.given("offset") {
			seek.Offset = &offset
		}
		if c.given("time") {
			seek.Time = &at
		}
		request.Seek = &seek
		return c.do(request)
	})
	requireConsumer(cmd, &seek.Consumer)
	cmd.Flags().BoolVar(&seek.Oldest, "oldest", false, "to the oldest event kept")
	cmd.Flags().BoolVar(&seek.Upcoming, "upcoming", false, "past every event so far")
	addNumber(cmd, &offset, "offset", "to the event at offset `N`")
	addTime(cmd, &at, "time", "to the first event at or after")
	requireOneOf(cmd, "oldest", "upcoming", "offset", "time")
	return cmd
}
