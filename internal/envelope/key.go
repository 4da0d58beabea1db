package envelope

import (
	"errors"
	"fmt"
)

// Key is an AES-256 key. It prints, logs and marshals as its ID alone. (Package fmt
// calls no method of an unexported field, so keep a Key out of those.)
type Key struct {
	// ID is stored beside whatever the key encrypts, to find the key again.
	ID uint32
	// Secret is 32 random bytes, not a password.
	Secret [32]byte
}

// String hides the secret.
func (k Key) String() string { return fmt.Sprintf("key %d", k.ID) }

// Format hides the secret from every verb of package fmt.
func (k Key) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte(k.String())) }

// MarshalText hides the secret from encoding/json, log/slog and the like.
func (k Key) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// ErrBadKey reports a list of keys that cannot be used.
var ErrBadKey = errors.New("bad key")

// CheckKeys refuses an ID that is used twice, and a secret that was never set.
func CheckKeys(keys []Key) error {
	seen := make(map[uint32]bool, len(keys))
	for _, k := range keys {
		switch {
		case seen[k.ID]:
			return fmt.Errorf("%w: two keys have the id %d", ErrBadKey, k.ID)
		case k.Secret == [len(k.Secret)]byte{}:
			return fmt.Errorf("%w: the secret of key %d is all zeros", ErrBadKey, k.ID)
		}
		seen[k.ID] = true
	}
	return nil
}

// KeyError says that data cannot be read with the keys given. The data is unharmed.
type KeyError struct {
	// ID is the key that encrypted the data.
	ID uint32
	// Missing is true if no key has that ID, and false if its secret is another.
	Missing bool
}

func (e *KeyError) Error() string {
	if e.Missing {
		return fmt.Sprintf("encrypted with key %d, which was not given", e.ID)
	}
	return fmt.Sprintf("encrypted with key %d, but the secret given for that id is wrong", e.ID)
}
