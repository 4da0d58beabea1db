package server

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

var bucketName = []byte("history")

var errCorrupt = errors.New("the store is corrupt; it is only a cache, so delete it")

type boltStore struct{ db *bbolt.DB }

func openBolt(dir string) (Store, error) {
	path := filepath.Join(dir, "history.db")
	s, err := openBoltFile(path)
	if errors.Is(err, bolterrors.ErrInvalid) || errors.Is(err, bolterrors.ErrChecksum) || errors.Is(err, bolterrors.ErrVersionMismatch) {
		if err = os.Remove(path); err == nil {
			s, err = openBoltFile(path)
		}
	}
	return s, err
}

func openBoltFile(path string) (s boltStore, err error) {
	err = guarded(func() (err error) {
		if s.db, err = bbolt.Open(path, 0o600, &bbolt.Options{FreelistType: bbolt.FreelistMapType}); err != nil {
			return err
		}
		return s.db.Update(func(tx *bbolt.Tx) error {
			_, err := tx.CreateBucketIfNotExists(bucketName)
			return err
		})
	})
	if err != nil && s.db != nil {
		err = errors.Join(err, s.db.Close())
	}
	return s, err
}

// guarded keeps bbolt, which panics on a bad page, from taking the agent with it.
func guarded(call func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errCorrupt, cause)
		}
	}()
	return call()
}

func inBucket(begin func(func(*bbolt.Tx) error) error, use func(*bbolt.Bucket) error) error {
	return guarded(func() error {
		return begin(func(tx *bbolt.Tx) error { return use(tx.Bucket(bucketName)) })
	})
}

func (s boltStore) Get(key string) (value []byte, err error) {
	err = inBucket(s.db.View, func(b *bbolt.Bucket) error {
		found, stored := b.Cursor().Seek([]byte(key))
		if string(found) != key {
			return fmt.Errorf("%s: %w", key, ErrNotFound)
		}
		value = bytes.Clone(stored)
		return nil
	})
	return value, err
}

func (s boltStore) Put(entries ...Entry) error {
	return inBucket(s.db.Update, func(b *bbolt.Bucket) error {
		for _, e := range entries {
			if err := b.Put([]byte(e.Key), e.Value); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s boltStore) Delete(key string) error {
	return inBucket(s.db.Update, func(b *bbolt.Bucket) error { return b.Delete([]byte(key)) })
}

func (s boltStore) List(prefix string) (keys []string, err error) {
	err = inBucket(s.db.View, func(b *bbolt.Bucket) error {
		keys = keysIn(b, []byte(prefix))
		return nil
	})
	return keys, err
}

func keysIn(b *bbolt.Bucket, prefix []byte) (keys []string) {
	c := b.Cursor()
	for key, _ := c.Seek(prefix); key != nil && bytes.HasPrefix(key, prefix); key, _ = c.Next() {
		keys = append(keys, string(key))
	}
	return keys
}

// DeletePrefix lists first, since a cursor that deletes can skip the next key.
func (s boltStore) DeletePrefix(prefix string) error {
	return inBucket(s.db.Update, func(b *bbolt.Bucket) error {
		for _, key := range keysIn(b, []byte(prefix)) {
			if err := b.Delete([]byte(key)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (s boltStore) Close() error { return s.db.Close() }
