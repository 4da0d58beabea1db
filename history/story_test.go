package history

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/wal"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func TestALongRunKeepsItsPeaksAndItsWholeSpan(t *testing.T) {
	const looks, peakAt = 100_000, 31_337
	s := newStory(Run{}, channel.Recovery{}, channel.Stats{})
	for i := range uint64(looks) {
		stats := channel.Stats{Next: 1000 + i, Consumers: []channel.ConsumerStats{{Name: "out"}}}
		if i == peakAt {
			stats.Depth, stats.Consumers[0].Lag = 999, 999
		}
		s.look(epoch.Add(time.Duration(i)*time.Second), stats)
	}
	n := len(s.samples)
	if n <= maxSamples/2 || n > maxSamples+1 || s.samples[0].Next != 1000 || s.samples[n-1].Next != 1000+looks-1 {
		t.Fatalf("%d samples, from %+v to %+v", n, s.samples[0], s.samples[n-1])
	}
	for i := 1; i < n-1; i++ {
		from, to := s.samples[i-1].Next-1000, s.samples[i].Next-1000
		if peak := from < peakAt && peakAt <= to; to-from != uint64(s.stride) || peak != (s.samples[i].Lag["out"] == 999) {
			t.Fatalf("sample %d is %+v, after look %d", i, s.samples[i], from)
		}
	}
}

func TestTheLargestStoryFitsAnArchive(t *testing.T) {
	const mostNamed = 10_000
	worst := strings.Repeat("<", 1<<20) // six bytes each, as JSON
	stats := channel.Stats{LastError: worst, Gaps: make([]channel.GapError, 256)}
	for i := range mostNamed {
		name := fmt.Sprintf("%0128d", i)
		stats.Consumers = append(stats.Consumers, channel.ConsumerStats{Name: name, Lag: math.MaxInt64, Offset: math.MaxInt64})
		stats.Views = append(stats.Views, channel.ViewStats{Name: name, Kind: name})
	}
	run := Run{ID: "a", Agent: worst[:maxText], Dir: clip(worst), Started: epoch}
	s := newStory(run, channel.Recovery{Damage: make([]wal.DamageError, 1<<20)}, stats)
	few := channel.Stats{Consumers: stats.Consumers[:2*maxLags]}
	for i := range maxSamples {
		s.look(epoch, few)
		err := errors.New(fmt.Sprint(i) + worst[:2*maxText])
		for _, n := range []channel.Notice{channel.Failed{Err: err}, channel.Checkpointed{Err: err}, channel.Snapshotted{Err: err}} {
			s.hear(epoch, n)
		}
	}
	s.look(epoch, stats)
	s.user["user/big"] = []byte(`"` + strings.Repeat("x", MaxUserBytes) + `"`)
	if first, last := s.incidents[0].Message, s.incidents[maxListed-1].Message; s.run.Incidents != maxSamples || first[:2] != "0<" || last[:4] != "511<" {
		t.Errorf("%d incidents, from %.8q to %.8q", s.run.Incidents, first, last)
	}

	var file bytes.Buffer
	a, err := s.archive(Closed)
	if err == nil {
		err = a.Write(&file)
	}
	if err == nil {
		_, err = ReadArchive(&file)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func zipped(text string) []byte {
	var b bytes.Buffer
	w, _ := gzip.NewWriterLevel(&b, gzip.BestSpeed)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.Bytes()
}

func TestReadArchiveNamesWhatIsWrong(t *testing.T) {
	const run = `"run":{"id":"a","started":"2030-01-01T00:00:00Z","ended":"2030-01-01T00:00:01Z"}`
	with := func(documents string) []byte { return zipped(`{"format":1,"documents":{` + documents + `}}`) }
	var many strings.Builder
	for i := range MaxDocuments {
		fmt.Fprintf(&many, `,"d%d":0`, i)
	}
	good := with(run)
	flipped := bytes.Clone(good)
	flipped[len(flipped)-6] ^= 1
	for name, c := range map[string]struct {
		file []byte
		want error
	}{
		"good":             {good, nil},
		"empty":            {nil, ErrMalformed},
		"cut":              {good[:len(good)-3], ErrMalformed},
		"flipped":          {flipped, ErrMalformed},
		"other JSON":       {zipped(`{}`), ErrMalformed},
		"no documents":     {zipped(`{"format":1,"documents":[]}`), ErrMalformed},
		"no run":           {with(`"a":1`), ErrMalformed},
		"a path leads out": {with(run + `,"../../x":1`), ErrMalformed},
		"a path twice":     {with(run + "," + run), ErrMalformed},
		"an ID leads out":  {with(strings.Replace(run, `"a"`, `"a/b"`, 1)), ErrMalformed},
		"a later format":   {zipped(`{"format":2,"documents":7}`), ErrVersion},
		"too many":         {with(run + many.String()), ErrTooLarge},
		"a bomb":           {zipped(strings.Repeat(" ", MaxArchiveSize+1)), ErrTooLarge},
	} {
		if _, err := ReadArchive(bytes.NewReader(c.file)); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
