package bench

import (
	"fmt"
	"math"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"
)

// Settings are the flags that every command has.
type Settings struct {
	Base       Spec // what each measured spec starts from
	Dir        string
	Repeats    int
	Settle     time.Duration
	Prime      Bytes
	Profile    string
	ProfileDir string
	Chart      string
}

// Defaults returns the settings that no flag has changed.
func Defaults() Settings {
	return Settings{
		Base: Spec{
			Workload: Put, Producers: 1, Batch: 1, Take: 1000, Backlog: 512 << 20,
			Warmup: 200 * time.Millisecond, Duration: time.Second, Seed: 1,
		},
		Dir: os.TempDir(), Repeats: 3, Settle: 2 * time.Second, Prime: 4 << 30, ProfileDir: "profiles",
	}
}

// Bind adds the flags, whose defaults are the present values.
func (s *Settings) Bind(flags *pflag.FlagSet) {
	flags.StringVar(&s.Dir, "dir", s.Dir, "make the scratch folder in this `directory`")
	flags.DurationVar(&s.Base.Duration, "duration", s.Base.Duration, "measure each run for this long")
	flags.DurationVar(&s.Base.Warmup, "warmup", s.Base.Warmup, "work for this long before measuring")
	flags.IntVar(&s.Repeats, "repeats", s.Repeats, "runs of each benchmark")
	flags.DurationVar(&s.Settle, "settle", s.Settle, "the longest wait for a quiet device before each run; 0 also skips syncing the volume")
	flags.Var(&s.Prime, "prime", "the most memory of each page size to touch and free before each run, so that all start alike in a virtual machine")
	flags.StringVar(&s.Base.Corpus, "corpus", s.Base.Corpus, "take events from the lines of this `file`")
	flags.Uint64Var(&s.Base.Seed, "seed", s.Base.Seed, "seed of the generated lines and keys")
	flags.StringVar(&s.Chart, "svg", s.Chart, "draw a chart in this `file`")
	flags.StringVar(&s.Profile, "profile", s.Profile, "profile each run: `kind` is cpu, mem, block, mutex, clock or trace")
	flags.StringVar(&s.ProfileDir, "profile-dir", s.ProfileDir, "write profiles under this `directory`")
}

// Bytes is a flag such as 64KiB.
type Bytes int64

// Set implements [pflag.Value].
func (b *Bytes) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if err == nil && n > math.MaxInt64 {
		return fmt.Errorf("%s is too large", text)
	}
	*b = Bytes(n)
	return err
}

func (b *Bytes) String() string {
	if *b == 0 {
		return "0"
	}
	return humanize.IBytes(uint64(*b))
}

// Type implements [pflag.Value].
func (*Bytes) Type() string { return "size" }

// syncMode is a flag for Spec.SyncInterval.
type syncMode time.Duration

func (m *syncMode) Set(text string) error {
	if text == "durable" {
		text = "0"
	}
	interval, err := time.ParseDuration(text)
	*m = syncMode(interval)
	return err
}

func (m *syncMode) String() string {
	if *m == 0 {
		return "durable"
	}
	return time.Duration(*m).String()
}

func (*syncMode) Type() string { return "mode" }
