package main

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/xhit/go-str2duration/v2"
)

const (
	keyFileFlag  = "key-file"
	consumerFlag = "consumer"
)

func addKeyFile(cmd *cobra.Command) {
	cmd.Flags().String(keyFileFlag, "", "read the encryption keys from this `FILE`")
}

func addConsumer(cmd *cobra.Command, name *string, usage string) {
	cmd.Flags().StringVarP(name, consumerFlag, "c", "", usage)
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(consumerFlag, completeConsumers))
}

func requireConsumer(cmd *cobra.Command, name *string) {
	addConsumer(cmd, name, "the consumer's `NAME`")
	cobra.CheckErr(cmd.MarkFlagRequired(consumerFlag))
}

func requireOneOf(cmd *cobra.Command, flags ...string) {
	cmd.MarkFlagsOneRequired(flags...)
	cmd.MarkFlagsMutuallyExclusive(flags...)
}

// addNumber adds a decimal flag. Package pflag's own would read offset 010 as 8.
func addNumber(cmd *cobra.Command, n *uint64, name, usage string) {
	cmd.Flags().Func(name, usage, func(text string) (err error) {
		if *n, err = strconv.ParseUint(text, 10, 64); err != nil {
			return errors.New("want a whole number, from 0 up")
		}
		return nil
	})
}

func addMax(cmd *cobra.Command, limit *uint64, things string) {
	*limit = math.MaxUint64
	addNumber(cmd, limit, "max", "stop after `N` "+things)
}

func addTime(cmd *cobra.Command, t *time.Time, name, usage string) {
	cmd.Flags().Func(name, usage+" `TIME`: RFC 3339, a date, or a duration ago", func(text string) (err error) {
		*t, err = parseTime(text, time.Now())
		return err
	})
}

// timeLayouts also admit fractions of a second. Those without a zone are in the local one.
var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly}

func parseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	for _, layout := range timeLayouts {
		if t, err := time.ParseInLocation(layout, strings.ToUpper(strings.Replace(text, " ", "T", 1)), now.Location()); err == nil {
			return t, nil
		}
	}
	// "-1h" can only mean the past as well.
	ago, err := str2duration.ParseDuration(strings.TrimSpace(strings.TrimSuffix(text, "ago")))
	if err != nil || strings.HasPrefix(text, "+") {
		return time.Time{}, errors.New("want a time such as 2027-01-02T15:04:05Z, a date such as 2027-01-02, or a duration ago such as 90m or 2d")
	}
	return now.Add(-ago.Abs()), nil
}
