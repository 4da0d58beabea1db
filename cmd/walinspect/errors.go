package main

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/replay"
)

// The exit codes, beside 0.
const (
	exitDamage = 1
	exitFailed = 2
)

// errDamage ends a command that has done its work, and has met damage on the way.
var errDamage = errors.New("the channel is damaged")

// usageError is a mistake on the command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// advisedError knows better than [advise] what to do next.
type advisedError struct {
	error
	advice string
}

func (e advisedError) Unwrap() error { return e.error }

// adviseOn adds advice to err if that is of a kind.
func adviseOn(err, kind error, advice string) error {
	if errors.Is(err, kind) {
		return advisedError{err, advice}
	}
	return err
}

func exitCode(err error) int {
	if errors.Is(err, errDamage) || errors.Is(err, channel.ErrUnrecoverable) || errors.Is(err, channel.ErrViewDamaged) {
		return exitDamage
	}
	return exitFailed
}

var advice = []struct {
	kind error
	text string
}{
	{errDamage, "`walinspect verify DIR` lists what is lost, and `walinspect repair DIR` plans a repair"},
	{channel.ErrViewDamaged, "`walinspect repair DIR` plans a repair that accepts the loss"},
	{channel.ErrUnrecoverable, "restore a backup into a new directory with `walinspect restore`"},
	{channel.ErrLocked, "this verb needs the lock, which a running agent holds: stop the agent, or read beside it with `walinspect dump DIR`"},
	{channel.ErrFull, "`walinspect info DIR` shows what holds the space, and `walinspect limits DIR` changes the caps"},
	{channel.ErrRestoring, "run `walinspect restore` again"},
	{channel.ErrVersion, "use a newer walinspect; nothing was changed"},
	{channel.ErrSealed, "a sealed channel takes no more events: put them in a new directory"},
	{channel.ErrOutcomeUnknown, "the change may have been made or not: `walinspect info DIR` shows which"},
	{replay.ErrNoChannel, noChannelAdvice},
	{channel.ErrNotFound, "`walinspect info DIR` lists the consumers and views"},
	{syscall.ENOTDIR, noChannelAdvice},
	{fs.ErrPermission, "run it as the user who owns the files"},
}

// advise returns what to do next about an error, or "" if the error says it all.
func advise(cmd *cobra.Command, err error) string {
	if advised, ok := errors.AsType[advisedError](err); ok {
		return advised.advice
	}
	if _, ok := errors.AsType[usageError](err); ok || !cmd.HasParent() {
		return "see `" + cmd.CommandPath() + " --help`"
	}
	if _, ok := errors.AsType[*channel.KeyError](err); ok {
		return "name a file that holds that key with --key-file"
	}
	if _, ok := errors.AsType[*channel.RangeError](err); ok {
		return "`walinspect info DIR` shows what is kept"
	}
	for _, a := range advice {
		if errors.Is(err, a.kind) {
			return a.text
		}
	}
	return ""
}
