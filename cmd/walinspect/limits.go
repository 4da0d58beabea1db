package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/xhit/go-str2duration/v2"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/control"
	"github.com/walchan/walchan/cmd/walinspect/internal/show"
)

func limitsCommand() *cobra.Command {
	var change channel.Limits
	cmd := newChangeVerb(&cobra.Command{
		Use:   "limits DIR",
		Short: "Show or change the caps and the retention",
		Long:  `Show the limits that the channel stores, or change those that are named. Each also takes "off".`,
		Example: `  walinspect limits queue
  walinspect limits queue --max-bytes 20GiB --retain-age 2d --execute
  walinspect limits queue --max-events off --execute`,
	}, func(c *call, request control.Request) error {
		if change != (channel.Limits{}) {
			request.Limits = &change
			return c.do(request)
		} else if request.Execute {
			return usagef("name a limit to change")
		}
		return showLimits(c)
	})
	for _, l := range limits {
		cmd.Flags().Func(l.flag, l.usage, func(text string) (err error) {
			*l.in(&change), err = l.parse(text)
			return err
		})
	}
	return cmd
}

func showLimits(c *call) error {
	s, err := c.status()
	if err != nil {
		return err
	}
	c.print(s.Limits, func() {
		t := c.out.Table("LIMIT", "VALUE")
		for _, l := range limits {
			t.Row(l.flag, l.spell(*l.in(&s.Limits)))
		}
		t.End()
	})
	return nil
}

// limit is one of the stored limits, as the command line knows it.
type limit struct {
	flag, field string
	unit        unit
	in          func(*channel.Limits) *int64
	unset       string // what zero stands for
	usage       string
}

var limits = []limit{
	{"max-bytes", "max_bytes", sizes, func(l *channel.Limits) *int64 { return &l.MaxBytes }, off,
		"cap all the files together at `SIZE`"},
	{"max-events", "max_events", counts, func(l *channel.Limits) *int64 { return &l.MaxEvents }, off,
		"cap the depth at `N` events"},
	{"min-free", "min_free", sizes, func(l *channel.Limits) *int64 { return &l.MinFree }, "default",
		"have puts leave `SIZE` free on the volume"},
	{"retain-bytes", "retain_bytes", sizes, func(l *channel.Limits) *int64 { return &l.RetainBytes }, off,
		"keep acknowledged events in the newest `SIZE` of the log"},
	{"retain-age", "retain_age_ns", durations, func(l *channel.Limits) *int64 { return (*int64)(&l.RetainAge) }, off,
		"keep acknowledged events younger than `DURATION`"},
}

const off = "off"

func (l limit) parse(text string) (int64, error) {
	if strings.EqualFold(text, off) {
		return channel.Off, nil
	}
	n, err := l.unit.parse(text)
	if err != nil || n <= 0 {
		return 0, fmt.Errorf(`want a value above zero, such as %s, or "off"`, l.unit.example)
	}
	return n, nil
}

func (l limit) spell(n int64) string {
	switch {
	case n == 0:
		return l.unset
	case n < 0:
		return off
	}
	return l.unit.spell(n)
}

// describeLimits lists the limits that differ from their defaults.
func describeLimits(stored channel.Limits) string {
	var set []string
	for _, l := range limits {
		if text := l.spell(*l.in(&stored)); text != l.unset {
			set = append(set, l.flag+" "+text)
		}
	}
	return strings.Join(set, ", ")
}

// describeField returns the name and the spelling of a [control.Change]'s field.
func describeField(field string) (string, func(int64) string) {
	for _, l := range limits {
		if l.field == field {
			return l.flag, l.spell
		}
	}
	return field, counts.spell
}

type unit struct {
	example string
	parse   func(string) (int64, error)
	spell   func(int64) string
}

var (
	sizes  = unit{"500MB or 1.5GiB", parseSize, show.Size}
	counts = unit{
		"1000000",
		func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) },
		func(n int64) string { return strconv.FormatInt(n, 10) },
	}
	durations = unit{
		"90m or 2d",
		func(text string) (int64, error) {
			d, err := str2duration.ParseDuration(text)
			return int64(d), err
		},
		func(n int64) string { return str2duration.String(time.Duration(n)) },
	}
)

// parseSize refuses a comma, which the library would drop: "1,5GB" is not 15 GB.
func parseSize(text string) (int64, error) {
	n, err := humanize.ParseBytes(text)
	if n > math.MaxInt64 || strings.Contains(text, ",") {
		return 0, errors.New("not a size")
	}
	return int64(n), err
}
