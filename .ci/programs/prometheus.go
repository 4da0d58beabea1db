//go:build ignore

// Lists the metrics of a new channel. install-test runs it.
package main

import (
	"fmt"
	"log"
	"os"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/walchan/walchan/channel"
	walprom "github.com/walchan/walchan/integrations/prometheus"
)

func main() {
	ch, err := channel.Open(os.Args[1], channel.Options{Consumers: []string{"shipper"}})
	if err != nil {
		log.Fatal(err)
	}
	defer ch.Close()
	registry := prometheus.NewRegistry()
	registry.MustRegister(walprom.NewCollector("logs", ch))
	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families {
		fmt.Println(family.GetName())
	}
}
