package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/cmd/walinspect/internal/show"
)

func consumersCommand() *cobra.Command {
	return newVerb(&cobra.Command{
		Use:   "consumers DIR",
		Short: "Show each consumer's offset, lag and oldest event",
		Example: `  walinspect consumers queue
  walinspect consumers queue --json | jq 'select(.lag > 1000).name'`,
	}, func(c *call) error {
		s, err := c.status()
		if err == nil {
			printList(c, s.Consumers, printConsumers)
		}
		return err
	})
}

func printConsumers(out *show.Output, consumers []channel.ConsumerStats) {
	t := out.Table("CONSUMER", "OFFSET", "LAG", "OLDEST", "STATE")
	for _, consumer := range consumers {
		var state []string
		if consumer.Held > 0 {
			state = append(state, "holds "+show.Count(consumer.Held, "event"))
		}
		if consumer.Pending {
			state = append(state, fmt.Sprint("pending startpoint ", consumer.Startpoint))
		}
		if consumer.Finished {
			state = append(state, "finished")
		}
		t.Row(consumer.Name, consumer.Offset, consumer.Lag, show.Age(consumer.OldestAge), strings.Join(state, ", "))
	}
	t.End()
}
