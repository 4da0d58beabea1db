package replay_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/replay"
)

func ExamplePlanRepair() {
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "repair")
	defer func() { _ = os.RemoveAll(dir) }()
	ch, err := channel.Open(dir, channel.Options{})
	if err != nil {
		log.Print(err)
		return
	}
	_, _ = ch.Put(ctx, channel.Event{Body: []byte("hello")})
	_ = ch.Close()
	_ = os.Remove(filepath.Join(dir, "checkpoint.b"))

	plan, err := replay.PlanRepair(ctx, dir, replay.RepairOptions{})
	if err != nil {
		log.Print(err)
		return
	}
	defer func() { _ = plan.Close() }()
	fmt.Println(plan.Found.Damage[0])

	after, err := plan.Execute(ctx)
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(after.Sound, after.Events)
	// Output:
	// checkpoint.b: checkpoint: region is missing
	// true 1
}
