package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	generatedLines = 16384
	maxCorpusBytes = 64 << 20 // the rest of a file is not read
)

// Corpus is an endless, repeating sequence of event bodies, all made ahead so that
// handing out a batch costs a slice expression.
type Corpus struct {
	bodies [][]byte // one period, then enough of the next for a batch never to wrap
	before []int64  // before[i] is the length of bodies[:i]
	period int
}

// LoadCorpus makes the events that the spec asks for: lines, or their text cut into
// pieces of Spec.Size.
func LoadCorpus(spec Spec) (*Corpus, error) {
	var text io.Reader
	if spec.Corpus == "" {
		text = generate(spec.Seed)
	} else {
		f, err := os.Open(spec.Corpus)
		if err != nil {
			return nil, fmt.Errorf("corpus: %w", err)
		}
		defer f.Close() //nolint:errcheck // only read
		text = transform.NewReader(f, unicode.BOMOverride(transform.Nop))
	}
	var bodies [][]byte
	var filled bool
	lines := bufio.NewScanner(io.LimitReader(text, maxCorpusBytes))
	lines.Buffer(nil, maxCommitBytes)
	for lines.Scan() {
		bodies = append(bodies, bytes.Clone(lines.Bytes()))
		filled = filled || len(lines.Bytes()) > 0
	}
	if err := lines.Err(); err != nil {
		return nil, fmt.Errorf("corpus %q: %w", spec.Corpus, err)
	}
	if !filled {
		return nil, fmt.Errorf("%w: corpus %q has no text", ErrSpec, spec.Corpus)
	}
	if spec.Size > 0 {
		bodies = cut(bytes.Join(bodies, []byte("\n")), spec.Size)
	}
	c := &Corpus{bodies: bodies, before: []int64{0}, period: len(bodies)}
	for i := range max(spec.Batch, fillBatch) {
		c.bodies = append(c.bodies, c.bodies[i])
	}
	for i, body := range c.bodies {
		c.before = append(c.before, c.before[i]+int64(len(body)))
	}
	return c, nil
}

// cut returns whole pieces of text, which it repeats if that is too short for one.
func cut(text []byte, size int) [][]byte {
	text = bytes.Repeat(text, (size+len(text)-1)/len(text))
	return slices.Collect(slices.Chunk(text[:len(text)/size*size], size))
}

// meanSize is the average length of a body, rounded up.
func (c *Corpus) meanSize() int {
	return int((c.before[c.period] + int64(c.period) - 1) / int64(c.period))
}

// tally sums up the first n events.
func (c *Corpus) tally(n int64) Tally {
	var t Tally
	for cursor := c.Cursor(0); t.Events < n; {
		bodies, _ := cursor.Next(int(min(n-t.Events, fillBatch)))
		for _, body := range bodies {
			t.Add(body)
		}
	}
	return t
}

// Cursor is one producer's place in a Corpus.
type Cursor struct {
	corpus *Corpus
	at     int
}

// Cursor starts each producer at a different line, and producer 0 at the first.
func (c *Corpus) Cursor(producer int) Cursor {
	const prime = 7919
	return Cursor{c, producer * prime % c.period}
}

// Next returns n bodies and their total length. n is at most the spec's Batch, or 1,000.
func (c *Cursor) Next(n int) (bodies [][]byte, size int64) {
	from, to := c.at, c.at+n
	if c.at = to; to >= c.corpus.period {
		c.at %= c.corpus.period
	}
	return c.corpus.bodies[from:to], c.corpus.before[to] - c.corpus.before[from]
}

// generate writes lines in the style of a web service's log, about 139 bytes each.
func generate(seed uint64) io.Reader {
	rng := rand.New(rand.NewPCG(seed, 0))
	pick := func(words ...string) string { return words[rng.IntN(len(words))] }
	now := time.Date(2026, time.January, 1, 0, 0, 0, 0, time.UTC)
	var text bytes.Buffer
	for range generatedLines {
		now = now.Add(time.Duration(rng.IntN(20_000)) * time.Microsecond)
		fmt.Fprintf(&text, "%s %s-%02d %s ", now.Format("2006-01-02T15:04:05.000Z"),
			pick("web", "api", "edge", "batch"), rng.IntN(24), pick("INFO", "INFO", "INFO", "DEBUG", "WARN", "ERROR"))
		resource := pick("orders", "users", "carts", "invoices", "search", "sessions")
		switch rng.IntN(4) {
		case 0:
			fmt.Fprintf(&text, "cache: %s key=%s:%d ttl=%ds\n",
				pick("hit", "miss", "evicted"), resource, rng.IntN(1e6), rng.IntN(3600))
		case 1:
			fmt.Fprintf(&text, "db: query finished table=%s rows=%d elapsed=%.2fms pool=%d/32 trace=%016x\n",
				resource, rng.IntN(500), rng.ExpFloat64()*4, rng.IntN(33), rng.Uint64())
		default:
			fmt.Fprintf(&text, "http: %s /api/v2/%s/%d status=%s bytes=%d client=10.%d.%d.%d agent=%q trace=%016x\n",
				pick("GET", "GET", "POST", "PUT"), resource, rng.IntN(1e6), pick("200", "200", "200", "304", "404", "503"),
				rng.IntN(50_000), rng.IntN(4), rng.IntN(256), rng.IntN(256),
				pick("curl/8.5.0", "Go-http-client/2.0", "Mozilla/5.0 (X11; Linux x86_64) Firefox/128.0"), rng.Uint64())
		}
	}
	return &text
}
