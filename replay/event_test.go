package replay

import (
	"bytes"
	"testing"
)

func TestEventsDecodeAtEveryLength(t *testing.T) {
	for length := range 8300 { // past both ends of what plainEvent takes
		for _, key := range [][]byte{nil, []byte("key")} {
			put := Event{Key: key, Body: bytes.Repeat([]byte{byte(length)}, length)}
			encoded := AppendEvent(AppendEvent(nil, &put), &put)
			got := make([]Event, 2)
			n, size, used := new(Cursor).decode(got, encoded)
			if n != 2 || size != 2*put.Size() || used != len(encoded) {
				t.Fatalf("bodies of %d: %d events of %d bytes, from %d of %d", length, n, size, used, len(encoded))
			}
			for _, e := range got {
				if !bytes.Equal(e.Key, key) || !bytes.Equal(e.Body, put.Body) || cap(e.Body) != length {
					t.Fatalf("a body of %d came back as %d of capacity %d, with key %q", length, len(e.Body), cap(e.Body), e.Key)
				}
			}
			if n, _, _ := new(Cursor).decode(got, encoded[:len(encoded)-1]); n != 1 {
				t.Fatalf("bodies of %d: %d events from one and a part", length, n)
			}
		}
	}
}
