package control_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/channel/control"
)

func Example() {
	if err := skipFromOutside(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output:
	// skip offset 0 for consumer "shipper"
	// lag: 1
}

func skipFromOutside(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "queue")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	// The agent serves until it closes the channel.
	ch, err := channel.Open(dir, channel.Options{Consumers: []string{"shipper"}})
	if err != nil {
		return err
	}
	defer func() { _ = ch.Close() }()
	if _, err := control.Serve(ch); err != nil {
		log.Print("walinspect cannot reach this agent: ", err)
	}
	if _, err := ch.Put(ctx, channel.Event{Body: []byte("poison")}, channel.Event{Body: []byte("fine")}); err != nil {
		return err
	}

	// Another process does what `walinspect skip DIR --consumer shipper --execute` does.
	agent, err := control.Dial(ctx, dir)
	if err != nil {
		return err
	}
	outcome, err := agent.Do(ctx, control.Request{Skip: &control.Skip{Consumer: "shipper"}, Execute: true})
	fmt.Println(outcome.Action)
	fmt.Println("lag:", ch.Stats().Consumers[0].Lag)
	return err
}
