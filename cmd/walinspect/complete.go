package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/cmd/walinspect/internal/show"
)

// completeArgs completes an argument by its name in the command's Use.
func completeArgs(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	wanted := strings.Fields(cmd.Use)[1:]
	switch name := wanted[min(len(args), len(wanted)-1)]; {
	case len(args) == 0:
		return nil, cobra.ShellCompDirectiveFilterDirs
	case strings.Contains(name, "|"):
		return strings.Split(strings.Trim(name, "[]"), "|"), cobra.ShellCompDirectiveNoFileComp
	case name == "[VIEW]":
		return completeViews(cmd, args, typed)
	case strings.Contains(name, "FILE"):
		return nil, cobra.ShellCompDirectiveDefault
	}
	return nil, cobra.ShellCompDirectiveNoFileComp
}

var (
	completeConsumers = completeFromStats(consumerNames)
	completeViews     = completeFromStats(viewNames)
)

func completeFromStats(names func(channel.Stats) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (found []cobra.Completion, _ cobra.ShellCompDirective) {
		if len(args) > 0 {
			c := &call{Command: cmd, dir: args[0]}
			_ = c.read(func(ch *channel.Channel) error { // with no channel there is nothing to offer
				found = names(ch.Stats())
				return nil
			})
		}
		return found, cobra.ShellCompDirectiveNoFileComp
	}
}

func consumerNames(s channel.Stats) (names []string) {
	for _, consumer := range s.Consumers {
		names = append(names, show.Escape(consumer.Name))
	}
	return names
}

func viewNames(s channel.Stats) (names []string) {
	for _, view := range s.Views {
		names = append(names, show.Escape(view.Name))
	}
	return names
}
