package main

import (
	"github.com/spf13/cobra"

	"github.com/walchan/walchan/channel/control"
)

func deleteCommand() *cobra.Command {
	var consumer, view string
	cmd := newChangeVerb(&cobra.Command{
		Use:   "delete DIR",
		Short: "Delete a consumer or a view",
		Long:  "Delete a consumer, which releases the events that only it needs, or a view and its files.",
		Example: `  walinspect delete queue --consumer old-exporter
  walinspect delete queue --view counts --execute`,
	}, func(c *call, request control.Request) error {
		if consumer+view == "" {
			return usagef("the name is empty")
		}
		request.DeleteConsumer, request.DeleteView = consumer, view
		return c.do(request)
	})
	addConsumer(cmd, &consumer, "the consumer's `NAME`")
	cmd.Flags().StringVar(&view, "view", "", "the view's `NAME`")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("view", completeViews))
	requireOneOf(cmd, consumerFlag, "view")
	return cmd
}
