package crashsim

import (
	"encoding/binary"
	"math/rand/v2"
	"strings"
)

// marker is in every payload that has room for it, and must not reach the disk of an
// encrypted channel.
const marker = "plaintext"

var (
	noise = func() []byte {
		b := make([]byte, 1<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(b) // documented never to fail
		return b
	}()
	text = []byte(strings.Repeat("level=info msg=accepted ", len(noise)/24+1))
)

// source makes payloads that differ from all others of a run.
type source struct{ serial int }

func (s *source) nextSerial() int {
	s.serial++
	return s.serial
}

// payload returns size bytes, which compress well or not at all.
func (s *source) payload(r *rand.Rand, size int) []byte {
	b := make([]byte, size)
	copy(b, pick(r, noise, text)[r.IntN(len(noise)-size):])
	copy(b, append(binary.LittleEndian.AppendUint32(nil, uint32(s.nextSerial())), marker...))
	return b
}
