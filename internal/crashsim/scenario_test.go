package crashsim

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/walchan/walchan/channel"
)

// scenario is one way to configure and use a channel.
type scenario struct {
	options channel.Options
	// vary changes the options at each Open.
	vary func(*rand.Rand, *channel.Options)

	segmentSizes []int64
	eventSizes   []int
	noteSizes    []int
	actions      []action[*user]
	hasTables    bool
	clockJumps   bool
}

var (
	queueActions = []action[*user]{
		{"put", 16, (*user).put},
		{"async put", 8, func(u *user) { u.putAsync(background) }},
		{"burst", 2, (*user).burst},
		{"update", 6, (*user).update},
		{"async update", 3, func(u *user) { u.updateAsync(background) }},
		{"wait", 3, (*user).wait},
		{"take", 14, (*user).take},
		{"ack", 10, (*user).ack},
		{"nack", 2, (*user).nack},
		{"ack range", 3, (*user).ackRange},
		{"drain", 4, (*user).drain},
		{"read", 2, (*user).read},
		{"note", 2, (*user).setNote},
		{"seek", 1, (*user).seek},
		{"sync", 1, (*user).sync},
		{"checkpoint", 1, (*user).checkpoint},
		{"savepoint", 1, (*user).savepoint},
		{"job", 12, (*user).runJob},
		{"pause", 6, (*user).pause},
		{"rest", 1, (*user).rest},
		{"write-back", 3, func(u *user) { u.Disk.WriteBack() }},
	}
	adminActions = []action[*user]{
		{"seek", 4, (*user).seek},
		{"consumer", 4, (*user).toggleConsumer},
		{"limits", 2, (*user).setLimits},
		{"note", 4, (*user).setNote},
	}
	tableActions = []action[*user]{
		{"update", 24, withTable(func(u *user, _ string) { u.update() })},
		{"async update", 12, withTable(func(u *user, _ string) { u.updateAsync(background) })},
		{"feed", 4, withTable((*user).checkFeed)},
		{"snapshot", 4, withTable((*user).snapshot)},
		{"open table", 3, (*user).openTable},
		{dropping, 2, (*user).dropTable},
	}
	giveBack = []action[*user]{{"give back", 1, (*user).giveBack}}
	fill     = []action[*user]{{"fill", 4, (*user).fill}}
	squeeze  = []action[*user]{{"squeeze", 4, (*user).squeeze}}
	seal     = []action[*user]{{"seal", 1, (*user).seal}}
	jump     = []action[*user]{{"clock jump", 6, (*user).jumpClock}}
)

const interval = 100 * time.Millisecond

func eitherMode(r *rand.Rand, o *channel.Options) { o.SyncInterval = pick(r, 0, interval) }

func batching(r *rand.Rand, o *channel.Options) {
	o.AsyncDelay, o.AsyncCount, o.AsyncBytes = 50*time.Millisecond, pick(r, 0, 4), pick[int64](r, 0, 3000)
}

func anyCodec(r *rand.Rand, o *channel.Options) {
	eitherMode(r, o)
	o.Codec = pick(r, channel.NoCodec, channel.S2, channel.Zstd)
}

func rotatingKeys(r *rand.Rand, o *channel.Options) {
	anyCodec(r, o)
	first, second := channel.Key{ID: 1, Secret: [32]byte{1}}, channel.Key{ID: 2, Secret: [32]byte{2}}
	o.Keys = pick(r, []channel.Key{first, second}, []channel.Key{second, first})
}

// channelWorkload fills in a scenario's defaults. Its actions add to queueActions.
func channelWorkload(name string, volume int64, sc scenario, more ...[]action[*user]) workload {
	sc.actions = slices.Concat(queueActions, slices.Concat(more...))
	if sc.segmentSizes == nil {
		sc.segmentSizes = []int64{4 << 10, 8 << 10}
	}
	if sc.eventSizes == nil {
		sc.eventSizes = []int{0, 20, 100, 100, 300, 300, 700, 700, 1400, 4500}
	}
	if sc.noteSizes == nil {
		sc.noteSizes = []int{0, 40, 600}
	}
	if sc.options.WhenFull == channel.Wait {
		sc.options.WhenFull = channel.Fail // nobody else is there to make room
	}
	sc.options.CheckpointBytes = 24 << 10
	return workload{name: name, volume: volume, newSubject: sc.newUser}
}

const smallestCap = 128 << 10

var fillingSizes = []int{100, 700, 1400, 1400}

var workloads = []workload{
	// Mostly frames of whole sectors, so that new ones end where cut ones begin.
	logWorkload("wal", []int64{4 << 10, 16 << 10}, []int{0, 8, 496, 496, 496, 496, 1008, 1008, 3000, 9000}),
	// Large syncs change how segments are prepared.
	logWorkload("wal-bulk", []int64{512 << 10}, []int{100, 200 << 10, 400 << 10}).costing(20),
	channelWorkload("default-segments", 0, scenario{vary: eitherMode, segmentSizes: []int64{0}}).costing(4),
	channelWorkload("durable", 0, scenario{}, giveBack),
	channelWorkload("interval", 0, scenario{options: channel.Options{SyncInterval: interval}}, giveBack),
	// New frames end exactly where the frames that were cut begin.
	channelWorkload("equal-frames", 0, scenario{vary: eitherMode, eventSizes: []int{470}}),
	channelWorkload("batched", 0, scenario{vary: batching}),
	// The largest notes make regions outgrow their files.
	channelWorkload("admin", 0, scenario{vary: eitherMode, noteSizes: []int{0, channel.MaxNoteSize, channel.MaxNoteSize}}, adminActions, seal),
	channelWorkload("retain-age", 0, scenario{vary: anyCodec, options: channel.Options{RetainAge: 8 * time.Second}}, adminActions, giveBack),
	channelWorkload("retain-bytes", 0, scenario{vary: eitherMode, options: channel.Options{RetainBytes: 16 << 10}, clockJumps: true}, adminActions, jump),
	channelWorkload("max-age", 0, scenario{vary: eitherMode, options: channel.Options{MaxAge: 5 * time.Second}}, giveBack),
	channelWorkload("max-age-clock", 0, scenario{vary: eitherMode, options: channel.Options{MaxAge: 5 * time.Second}, clockJumps: true}, jump),
	channelWorkload("max-events", 0, scenario{vary: eitherMode, options: channel.Options{MaxEvents: 20, WhenFull: channel.DropOldest}}),
	channelWorkload("max-bytes", 0, scenario{vary: eitherMode, options: channel.Options{MaxBytes: smallestCap, RetainBytes: smallestCap}, eventSizes: fillingSizes}, fill, adminActions),
	channelWorkload("drop-oldest", 0, scenario{vary: eitherMode, options: channel.Options{MaxBytes: smallestCap, WhenFull: channel.DropOldest}, eventSizes: fillingSizes}, fill),
	channelWorkload("full-volume", 80<<10, scenario{vary: eitherMode, eventSizes: fillingSizes}, fill, squeeze, adminActions),
	channelWorkload("tables", 0, scenario{hasTables: true}, tableActions),
	channelWorkload("tables-interval", 0, scenario{hasTables: true, options: channel.Options{SyncInterval: interval}, clockJumps: true}, tableActions, jump),
	channelWorkload("tables-encrypted", 0, scenario{hasTables: true, vary: rotatingKeys}, tableActions),
	channelWorkload("tables-max-bytes", 0, scenario{hasTables: true, vary: eitherMode, options: channel.Options{MaxBytes: 2 * smallestCap}, eventSizes: fillingSizes}, tableActions, fill),
	channelWorkload("tables-full-volume", 200<<10, scenario{hasTables: true, vary: eitherMode, eventSizes: fillingSizes}, tableActions, fill, squeeze),
}

var cheapWorkloads = slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return w.thinning > 0 })
