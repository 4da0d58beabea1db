package jetstream_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	js "github.com/nats-io/nats.go/jetstream"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/integrations/jetstream"
	"github.com/walchan/walchan/integrations/jetstream/internal/natstest"
	"github.com/walchan/walchan/internal/powercut"
)

func TestMain(m *testing.M) { powercut.Main(m, powercut.Roles{"agent": agent}) }

// agent puts numbered events until its channel has as many as it is told, without
// end if that is 0, and relays them meanwhile. It prints a line as each put returns.
func agent(args []string) error {
	dir, urls, subject, total := args[0], args[1], args[2], 0
	if _, err := fmt.Sscan(args[3], &total); err != nil {
		return err
	}
	ctx := context.Background()
	ch, err := channel.Open(dir, channel.Options{})
	if err != nil {
		return err
	}
	consumer, err := ch.Consumer("relay", channel.ConsumerOptions{})
	if err != nil {
		return err
	}
	conn, err := jetstream.Connect(urls, nats.ReconnectWait(50*time.Millisecond))
	if err != nil {
		return err
	}
	failed := make(chan error, 2)
	go func() {
		failed <- jetstream.Run(ctx, consumer, conn, jetstream.Options{
			Subject: subject, AckTimeout: time.Second, MaxRetryDelay: 100 * time.Millisecond, Logger: slog.New(slog.DiscardHandler),
		})
	}()
	// The backlog is kept short but never empty, so that a kill meets events in flight.
	for n := int(ch.Stats().Next); total == 0 || n < total; time.Sleep(2 * time.Millisecond) {
		if stats := ch.Stats().Consumers[0]; total > 0 || stats.Lag < 400 {
			events := numbered(n, n+200)
			if _, err := ch.Put(ctx, events...); err != nil {
				return err
			}
			n += len(events)
			fmt.Println(n)
		}
	}
	if err := ch.Seal(ctx); err != nil {
		return err
	}
	return <-failed
}

func replicated(c *js.StreamConfig) { c.Replicas = 3 }

func TestTenChannelsSurviveLostLeadersAndKilledRelays(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	cluster := natstest.StartCluster(t)
	admin := natstest.Connect(t, cluster.URLs())
	admin.SetStream(replicated)

	dirs, agents := make([]string, 10), make([]*powercut.Child, 10)
	start := func(i, total int) {
		agents[i] = powercut.Start(t, "agent", dirs[i], cluster.URLs(), fmt.Sprint("events.", i), fmt.Sprint(total))
	}
	for i := range agents {
		dirs[i] = t.TempDir()
		start(i, 0)
	}
	killSome := func() {
		for range powercut.Kills(t, 30) / 6 {
			i := random.IntN(len(agents))
			agents[i].Kill()
			start(i, 0)
			time.Sleep(time.Duration(random.IntN(30)) * time.Millisecond)
		}
	}
	for range 3 {
		admin.AwaitCount(admin.Count() + 3000)
		killSome()
		leader := cluster.Leader()
		leader.Stop()
		killSome()
		cluster.Leader()
		leader.Restart()
	}

	total := 0
	for i := range agents {
		agents[i].Kill()
		ch := open(t, dirs[i])
		total = max(total, int(ch.Stats().Next))
		check(t, ch.Close())
	}
	for i := range agents {
		start(i, total)
	}
	for _, agent := range agents {
		_, err := agent.Wait()
		check(t, err)
	}
	wantNumbered(t, admin, len(agents), total)
	t.Logf("%d events from each channel", total)
}

// A leader without its followers still takes proposals for a while, and a batch that
// repeats them is told that they are stored.
func TestWhatIsOnlyProposedIsNotAcknowledged(t *testing.T) {
	cluster := natstest.StartCluster(t)
	admin := natstest.Connect(t, cluster.URLs())
	admin.SetStream(replicated)
	leader, s := cluster.Leader(), newSource(t)
	conn := connect(t, leader.ClientURL())
	s.put(numbered(0, 100)...)
	var followers natstest.Cluster
	var stopping sync.WaitGroup
	for _, node := range cluster {
		if node != leader {
			followers = append(followers, node)
			stopping.Go(node.Stop)
		}
	}
	stopping.Wait()

	s.opts.AckTimeout = 100 * time.Millisecond
	for attempt := 1; attempt <= 2; attempt++ { // the second relay repeats the first one's batch
		cancel, wait := s.start(jetstream.Run, conn)
		s.awaitLog("batch failed", attempt)
		cancel()
		wantErr(t, wait(), context.Canceled)
		s.wantLag(100)
	}

	leader.Stop()
	for _, node := range followers {
		node.Restart()
	}
	check(t, s.drain(connect(t, followers.URLs())))
	wantNumbered(t, admin, 1, 100)
}
