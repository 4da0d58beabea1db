package envelope

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"fmt"
	"sync"
	"sync/atomic"
)

// The key header ends an encrypted envelope's header. Its last bytes are the nonce.
const (
	idSize        = 4
	checkSize     = 4
	saltSize      = 16
	counterSize   = 4
	nameSize      = idSize + checkSize + saltSize
	keyHeaderSize = nameSize + counterSize

	nonceSize = 12
	tagSize   = 16

	// subkeyBlocks is how many AES blocks (64 GiB) pass before a subkey is replaced.
	subkeyBlocks = 1 << (8 * counterSize)
	// cachedSubkeys bounds the cache for reading; a miss costs about a microsecond.
	cachedSubkeys = 64
)

// subkeyName is a key's id, its check value and a salt: all that a reader who has
// the key needs to derive the subkey.
type subkeyName [nameSize]byte

// keyring encrypts with subkeys, never with a key itself.
//
// No nonce repeats under a subkey, because a subkey encrypts only in the process
// that drew its salt, and there a counter numbers the envelopes. So nothing on
// disk, lost in a crash or brought back by a restore, has a say in it.
type keyring struct {
	masters map[uint32]master
	random  func([]byte)
	writing atomic.Pointer[subkey] // nil without a key

	mu      sync.RWMutex
	reading map[subkeyName]cipher.AEAD
}

type master struct {
	// check tells a wrong key from damage.
	check [checkSize]byte
	// derive is a closure so that no printing of an Envelope can reach the secret.
	derive func(salt []byte) (cipher.AEAD, error)
}

type subkey struct {
	name subkeyName
	aead cipher.AEAD
	used atomic.Uint64 // in blocks; every envelope takes at least one
}

func newKeyring(keys []Key, random func([]byte)) (*keyring, error) {
	if err := CheckKeys(keys); err != nil {
		return nil, err
	}
	r := &keyring{masters: map[uint32]master{}, random: random, reading: map[subkeyName]cipher.AEAD{}}
	for _, k := range keys {
		r.masters[k.ID] = newMaster(k.Secret[:])
	}
	if len(keys) > 0 {
		first, err := r.newSubkey(keys[0].ID)
		if err != nil {
			return nil, fmt.Errorf("key %d: %w", keys[0].ID, err)
		}
		r.writing.Store(first)
	}
	return r, nil
}

func newMaster(secret []byte) master {
	const size = 32
	check := must(hkdf.Key(sha256.New, secret, nil, "walchan key check", size))
	return master{
		check: [checkSize]byte(check),
		derive: func(salt []byte) (cipher.AEAD, error) {
			return cipher.NewGCM(must(aes.NewCipher(must(hkdf.Key(sha256.New, secret, salt, "walchan subkey", size)))))
		},
	}
}

func (r *keyring) newSubkey(id uint32) (_ *subkey, err error) {
	m, k := r.masters[id], new(subkey)
	le.PutUint32(k.name[:], id)
	copy(k.name[idSize:], m.check[:])
	salt := k.name[idSize+checkSize:]
	r.random(salt)
	k.aead, err = m.derive(salt)
	return k, err
}

func (r *keyring) writes() bool { return r.writing.Load() != nil }

// next returns a subkey and a counter that have never been returned together.
func (r *keyring) next(length int) (*subkey, uint32) {
	blocks := uint64(length/aes.BlockSize + 1)
	for {
		k := r.writing.Load()
		if counter := k.used.Add(blocks) - blocks; counter < subkeyBlocks {
			return k, uint32(counter)
		}
		r.writing.CompareAndSwap(k, must(r.newSubkey(le.Uint32(k.name[:])))) // as in newKeyring, which succeeded
	}
}

// seal fills in the key header that ends dst and appends plain, encrypted, with a
// tag that also covers dst[from:]. plain may lie just where it is appended.
func (r *keyring) seal(dst []byte, from int, plain []byte) []byte {
	k, counter := r.next(len(plain))
	copy(dst[len(dst)-keyHeaderSize:], k.name[:])
	le.PutUint32(dst[len(dst)-counterSize:], counter)
	return k.aead.Seal(dst, dst[len(dst)-nonceSize:], plain, dst[from:])
}

// open reverses seal; head ends in the key header.
func (r *keyring) open(dst, head, sealed []byte) ([]byte, error) {
	aead, err := r.find(subkeyName(head[len(head)-keyHeaderSize:]))
	if err != nil {
		return nil, err
	}
	if dst, err = aead.Open(dst, head[len(head)-nonceSize:], sealed, head); err != nil {
		return nil, malformed("it was changed after it was encrypted")
	}
	return dst, nil
}

func (r *keyring) find(name subkeyName) (cipher.AEAD, error) {
	r.mu.RLock()
	aead, ok := r.reading[name]
	r.mu.RUnlock()
	if ok {
		return aead, nil
	}
	return r.deriveAndCache(name) // apart, because there name escapes to the heap
}

func (r *keyring) deriveAndCache(name subkeyName) (cipher.AEAD, error) {
	id := le.Uint32(name[:])
	m, ok := r.masters[id]
	if !ok || m.check != [checkSize]byte(name[idSize:]) {
		return nil, &KeyError{ID: id, Missing: !ok}
	}
	aead := must(m.derive(name[idSize+checkSize:])) // as in newKeyring, which succeeded
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.reading) == cachedSubkeys {
		clear(r.reading)
	}
	r.reading[name] = aead
	return aead, nil
}
