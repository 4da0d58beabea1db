// Command walinspect shows what a channel holds, checks it, and changes it, also
// beside a running agent. docs/walinspect.md is its manual.
package main

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/cmd/walinspect/internal/show"
)

// groups lists the verbs, each of which has a file of its name.
var groups = []struct {
	title string
	verbs []func() *cobra.Command
}{
	{"Reading (no lock, no byte changed):", []func() *cobra.Command{
		infoCommand,
		segmentsCommand,
		checkpointsCommand,
		consumersCommand,
		framesCommand,
		dumpCommand,
		viewsCommand,
		verifyCommand,
		serveCommand,
	}},
	{"Changing (a plan, carried out only with --execute):", []func() *cobra.Command{
		seekCommand,
		skipCommand,
		deleteCommand,
		limitsCommand,
		repairCommand,
	}},
	{"Moving events in and out:", []func() *cobra.Command{
		putCommand,
		takeCommand,
		backupCommand,
		restoreCommand,
	}},
}

func main() {
	cmd, err := rootCommand().ExecuteC()
	if err == nil {
		return
	}
	for line := range strings.Lines(err.Error()) {
		warn(cmd, "%s", strings.TrimSuffix(line, "\n"))
	}
	if advice := advise(cmd, err); advice != "" {
		warn(cmd, "%s", advice)
	}
	os.Exit(exitCode(err))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "walinspect",
		Short: "Show, check and change a walchan channel",
		Long: `Show, check and change a walchan channel. The form is: walinspect VERB DIR

The exit code is 0 on success, 1 if damage was found, and 2 if the command could not run.`,
		Example: `  walinspect put queue app.log
  walinspect info queue
  walinspect take queue --consumer shipper --create`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version + " " + build.GoVersion
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return usageError{err} })
	for _, group := range groups {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, verb := range group.verbs {
			cmd := verb()
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	return root
}

// warn writes one line to standard error.
func warn(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrln("walinspect:", show.Escape(strings.ReplaceAll(fmt.Sprintf(format, args...), "\t", "  ")))
}
