package main

import (
	"math"

	"github.com/spf13/cobra"
)

const (
	keyFileFlag  = "key-file"
	consumerFlag = "consumer"
)

// unlimited is the value of a --max that was not given.
const unlimited = math.MaxUint64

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

func addMax(cmd *cobra.Command, limit *uint64, things string) {
	cmd.Flags().Uint64Var(limit, "max", 0, "stop after `N` "+things)
	*limit = unlimited // set afterwards, to keep it out of the help
}
