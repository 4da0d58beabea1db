package envelope

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"pgregory.net/rapid"
)

var (
	keyOne = Key{ID: 1, Secret: [32]byte([]byte("the first secret, of 32 bytes..."))}
	keyTwo = Key{ID: 2, Secret: [32]byte([]byte("the second secret, also 32 bytes"))}
)

func random(b []byte) { _, _ = rand.Read(b) }

func newEnvelope(t testing.TB, codec Codec, keys ...Key) *Envelope {
	t.Helper()
	e, err := New(codec, keys, random)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// eachSetting calls visit for every codec, with a key and without.
func eachSetting(t testing.TB, visit func(name string, e *Envelope)) {
	for _, codec := range []Codec{None, S2, Zstd} {
		visit(codec.String(), newEnvelope(t, codec))
		visit(codec.String()+"+aes", newEnvelope(t, codec, keyOne))
	}
}

func runEachSetting(t *testing.T, test func(*testing.T, *Envelope)) {
	eachSetting(t, func(name string, e *Envelope) { t.Run(name, func(t *testing.T) { test(t, e) }) })
}

// logLines returns size bytes of a made-up service log, the same on every call.
func logLines(size int) []byte {
	r := mathrand.New(mathrand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	var b []byte
	for ms := 0; len(b) < size; ms += r.IntN(40) {
		b = fmt.Appendf(b, "2026-03-14T09:%02d:%02d.%03dZ %s api-%d request=%08x client=10.4.%d.%d %s /v1/%s/%d status=%s bytes=%d took=%.1fms\n",
			ms/60000%60, ms/1000%60, ms%1000, pick("INFO", "INFO", "INFO", "WARN"), r.IntN(4), r.Uint32(), r.IntN(4), r.IntN(256),
			pick("GET", "GET", "POST", "PUT"), pick("orders", "customers", "invoices", "carts"), r.IntN(100000),
			pick("200", "200", "200", "201", "404"), r.IntN(9000), r.ExpFloat64()*12)
	}
	return b[:size]
}

func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = mathrand.NewChaCha8([32]byte{}).Read(b)
	return b
}

func TestUnwrapReturnsWhatWasWrapped(t *testing.T) {
	reader := newEnvelope(t, None, keyTwo, keyOne)
	text, junk := logLines(200_000), noise(200_000)
	runEachSetting(t, func(t *testing.T, e *Envelope) {
		rapid.Check(t, func(t *rapid.T) {
			size := rapid.OneOf(rapid.IntRange(0, 300), rapid.IntRange(0, len(text))).Draw(t, "size")
			body := rapid.SampledFrom([]func() []byte{func() []byte { return text }, func() []byte { return junk }}).Draw(t, "source")()[:size]
			spare := rapid.IntRange(0, 400).Draw(t, "spare")
			prefix := func() []byte { return append(make([]byte, 0, 3+spare), "pre"...) }

			out, wrapped := e.Wrap(prefix(), body)
			if !wrapped {
				if e.keys.writes() || string(out) != "pre" {
					t.Fatalf("not wrapped, and returned %q", out)
				}
				return
			}
			if !e.keys.writes() && len(out)-3 >= size {
				t.Fatalf("%d bytes were wrapped as %d", size, len(out)-3)
			}
			got, err := reader.Unwrap(prefix(), out[3:], size)
			if err != nil || string(out[:3]) != "pre" || !bytes.Equal(got, append(prefix(), body...)) {
				t.Fatalf("got %d bytes for %d, error %v", len(got)-3, size, err)
			}
			if got, err = reader.Unwrap(prefix(), out[3:], size-1); !errors.Is(err, ErrMalformed) || string(got) != "pre" {
				t.Fatalf("over the limit: got %d bytes, error %v", len(got), err)
			}
		})
	})
}

func TestWrapShrinksTextAndHidesIt(t *testing.T) {
	body := logLines(20_000)
	runEachSetting(t, func(t *testing.T, e *Envelope) {
		out, _ := e.Wrap(nil, body)
		if e.codec != None && (len(out) == 0 || len(out) > len(body)*2/3) {
			t.Errorf("%d bytes became %d", len(body), len(out))
		}
		if e.keys.writes() && bytes.Contains(out, []byte("status=")) {
			t.Error("plaintext shows")
		}
	})
}

// The encrypted vector was computed from docs/format-envelope.md with Python's
// cryptography package, so this also checks the document.
func TestFormatIsStable(t *testing.T) {
	const want = "800100000094fee00530313233343536373839616263646566030000007fd6eba1faf7c0f7275bc75048c9f50784d41fa72f"
	e, err := New(None, []Key{keyOne}, func(b []byte) { copy(b, "0123456789abcdef") })
	if err != nil {
		t.Fatal(err)
	}
	e.Wrap(nil, make([]byte, 40)) // takes counters 0 to 2
	if got, _ := e.Wrap(nil, []byte("hello")); hex.EncodeToString(got) != want {
		t.Errorf("got  %x\nwant %s", got, want)
	}
	for _, vector := range []string{
		"0128" + "28" + "0061" + "9a0100",         // S2: a literal, then a copy of 39
		"0228" + "28b52ffd2028" + "430100" + "61", // zstd: one run of 40
	} {
		wrapped, _ := hex.DecodeString(vector)
		if got, err := e.Unwrap(nil, wrapped, 40); err != nil || !bytes.Equal(got, bytes.Repeat([]byte("a"), 40)) {
			t.Errorf("%s gave %q, error %v", vector, got, err)
		}
	}
}

func TestUnwrapNamesAMissingOrWrongKey(t *testing.T) {
	wrapped, _ := newEnvelope(t, S2, keyTwo, keyOne).Wrap(nil, logLines(1000))
	for _, c := range []struct {
		keys []Key
		want KeyError
	}{
		{nil, KeyError{ID: 2, Missing: true}},
		{[]Key{keyOne}, KeyError{ID: 2, Missing: true}},
		{[]Key{{ID: 2, Secret: keyOne.Secret}}, KeyError{ID: 2}},
	} {
		_, err := newEnvelope(t, S2, c.keys...).Unwrap(nil, wrapped, 1000)
		if got, ok := errors.AsType[*KeyError](err); !ok || *got != c.want || errors.Is(err, ErrMalformed) {
			t.Errorf("with %v: got %v, want %v", c.keys, err, &c.want)
		}
	}
}

func TestUnwrapSurvivesEveryFlipAndCut(t *testing.T) {
	body := logLines(600)
	runEachSetting(t, func(t *testing.T, e *Envelope) {
		wrapped, _ := e.Wrap(nil, body)
		check := func(what string, b []byte, mustFail bool) {
			got, err := e.Unwrap(nil, b, 1000)
			_, isKey := errors.AsType[*KeyError](err)
			if err == nil && (mustFail || len(got) > 1000) || err != nil && !isKey && !errors.Is(err, ErrMalformed) {
				t.Fatalf("%s: got %d bytes, error %v", what, len(got), err)
			}
		}
		check("nothing", nil, true)
		for i := range wrapped {
			check(fmt.Sprint("cut at ", i), wrapped[:i], true)
			for bit := range 8 {
				flipped := bytes.Clone(wrapped)
				flipped[i] ^= 1 << bit
				// Whoever clears the flag has made a plain envelope, of ciphertext.
				check(fmt.Sprint("flip at ", i), flipped, e.keys.writes() && flipped[0]&encrypted != 0)
			}
		}
	})
}

func TestUnwrapAllocatesNothingForAFalseSize(t *testing.T) {
	const size = 16 << 20
	for _, codec := range []Codec{S2, Zstd} {
		e := newEnvelope(t, codec)
		honest, _ := e.Wrap(nil, make([]byte, size))
		_, n := binary.Uvarint(honest[1:])
		understated := append(binary.AppendUvarint([]byte{byte(codec)}, 100_000), honest[1+n:]...)

		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, overLimit := e.Unwrap(nil, honest, size-1)
		_, overDeclared := e.Unwrap(nil, understated, size)
		runtime.ReadMemStats(&after)
		if !errors.Is(overLimit, ErrMalformed) || !errors.Is(overDeclared, ErrMalformed) {
			t.Errorf("%v: got %v and %v", codec, overLimit, overDeclared)
		}
		if n := after.TotalAlloc - before.TotalAlloc; n > 1<<20 {
			t.Errorf("%v: allocated %d bytes", codec, n)
		}
	}
}

func TestNoNonceRepeats(t *testing.T) {
	const restarts, writers, each = 3, 4, 200
	var seen sync.Map
	reader := newEnvelope(t, None, keyOne)
	salts := map[subkeyName]bool{}
	for range restarts {
		e := newEnvelope(t, None, keyOne)
		first := e.keys.writing.Load()
		first.used.Store(subkeyBlocks - writers*each/2) // the counter runs out half-way
		var wg sync.WaitGroup
		for range writers {
			wg.Go(func() {
				for range each {
					wrapped, _ := e.Wrap(nil, nil)
					if _, repeated := seen.LoadOrStore(string(wrapped[:1+keyHeaderSize]), true); repeated {
						t.Errorf("key header %x repeats", wrapped[1:1+keyHeaderSize])
					}
					if _, err := reader.Unwrap(nil, wrapped, 0); err != nil {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		salts[first.name], salts[e.keys.writing.Load().name] = true, true
	}
	if len(salts) != 2*restarts {
		t.Errorf("%d subkeys were used, want %d", len(salts), 2*restarts)
	}
}

func TestSubkeyCacheIsBounded(t *testing.T) {
	reader := newEnvelope(t, None, keyOne)
	for range 3 * cachedSubkeys {
		wrapped, _ := newEnvelope(t, None, keyOne).Wrap(nil, []byte("x"))
		if got, err := reader.Unwrap(nil, wrapped, 1); err != nil || string(got) != "x" || len(reader.keys.reading) > cachedSubkeys {
			t.Fatalf("got %q, error %v, with %d subkeys cached", got, err, len(reader.keys.reading))
		}
	}
}

func TestSteadyStateAllocatesNothingAndLeavesNoGoroutine(t *testing.T) {
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector empties pools at random")
	}
	body, goroutines := logLines(14_000), runtime.NumGoroutine()
	eachSetting(t, func(name string, e *Envelope) {
		var wrapped, got []byte
		if n := testing.AllocsPerRun(200, func() {
			var ok bool
			if wrapped, ok = e.Wrap(wrapped[:0], body); ok {
				got, _ = e.Unwrap(got[:0], wrapped, len(body))
			}
		}); n != 0 {
			t.Errorf("%s: %v allocations", name, n)
		}
	})
	if n := runtime.NumGoroutine(); n > goroutines {
		t.Errorf("%d goroutines became %d", goroutines, n)
	}
}

func BenchmarkLogLines(b *testing.B) {
	const line = 135
	text := logLines(4 << 20) // too much for the branch predictor to learn
	for _, lines := range []int{1, 100, 1000} {
		bodies := slices.Collect(slices.Chunk(text[:len(text)-len(text)%(lines*line)], lines*line))
		eachSetting(b, func(name string, e *Envelope) {
			var envelopes [][]byte
			stored := 0
			for _, body := range bodies {
				if out, ok := e.Wrap(nil, body); ok {
					envelopes, body = append(envelopes, out), out
				}
				stored += len(body)
			}
			if len(envelopes) == 0 && e.codec == None {
				return
			}
			var out []byte
			b.Run(fmt.Sprintf("lines=%d/%s/wrap", lines, name), func(b *testing.B) {
				b.SetBytes(int64(lines * line))
				for i := 0; b.Loop(); i++ {
					out, _ = e.Wrap(out[:0], bodies[i%len(bodies)])
				}
				b.ReportMetric(float64(len(bodies)*lines*line)/float64(stored), "ratio")
			})
			if len(envelopes) < len(bodies) {
				return
			}
			b.Run(fmt.Sprintf("lines=%d/%s/unwrap", lines, name), func(b *testing.B) {
				b.SetBytes(int64(lines * line))
				for i := 0; b.Loop(); i++ {
					var err error
					if out, err = e.Unwrap(out[:0], envelopes[i%len(envelopes)], lines*line); err != nil {
						b.Fatal(err)
					}
				}
			})
		})
	}
}
