package otel

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/walchan/walchan/changelog"
	"github.com/walchan/walchan/channel"
)

const (
	indexName    = "index"
	consumerName = "values"
	// lazyDelay leaves the sync half of the second that a lazy write may take.
	lazyDelay = 500 * time.Millisecond
	// One step of compacting or reindexing holds at most this much in memory.
	stepEvents = 1024
	stepBytes  = 1 << 20
)

// openStore recovers a store, and repairs what damage has done to its index. It
// also returns the keys that the index lists although their values are gone.
func openStore(dir string, segment int64, config Config, env surroundings) (*store, []string, error) {
	opts := channel.Options{
		Consumers:    []string{consumerName},
		SegmentSize:  segment,
		SyncInterval: config.SyncInterval,
		AsyncDelay:   lazyDelay,
		WhenFull:     channel.Fail,
		MinFree:      channel.Off, // room keeps the floor, so that draining can go below it
	}
	for repaired := false; ; repaired = true {
		ch, err := env.open(dir, opts)
		if err != nil {
			return nil, nil, err
		}
		s := &store{ch: ch}
		found, err := s.load(segment, env.logger)
		if err == nil && (repaired || !found.incomplete) {
			return s, found.gone, nil
		}
		if err == nil {
			err = s.reindex(env.logger)
		}
		// Closing also gives back the events that reindex has taken.
		if err = errors.Join(err, ch.Close()); err != nil {
			return nil, nil, err
		}
	}
}

// findings is how the index disagrees with the log.
type findings struct {
	gone       []string
	incomplete bool // there may be live events that no key leads to
}

func (s *store) load(segment int64, logger *zap.Logger) (found findings, err error) {
	if r := s.ch.Recovery(); len(r.Damage) > 0 {
		logger.Error("The log is damaged; all that is intact is kept", zap.Any("damage", r.Damage), zap.Any("lost_offsets", r.Gaps))
	}
	s.values, err = s.ch.Consumer(consumerName, channel.ConsumerOptions{MaxBatchBytes: min(segment, stepBytes)})
	if err != nil {
		return found, err
	}
	if s.index, err = changelog.OpenTable(s.ch, indexName); errors.Is(err, channel.ErrViewDamaged) {
		logger.Error("The index is damaged, and is being rebuilt from the log", zap.Error(err))
		found.incomplete = true
		if err = s.ch.AcceptLoss(context.Background(), indexName); err == nil {
			s.index, err = changelog.OpenTable(s.ch, indexName)
		}
	}
	if err != nil {
		return found, err
	}
	stats := s.ch.Stats()
	s.next = stats.Next
	var low, listed uint64
	for _, consumer := range stats.Consumers {
		if consumer.Name == consumerName {
			low = consumer.Offset
		}
	}
	err = s.each(func(key string, at slot) error {
		s.live, s.indexed = s.live+at.cost(key), s.indexed+at.indexed(key)
		switch {
		case !at.logged():
		case at.offset < low || at.offset >= s.next:
			found.gone = append(found.gone, key)
		default:
			listed++
		}
		return nil
	})
	found.incomplete = found.incomplete || listed < s.values.Available()
	return found, err
}

// reindex reads every live event, and points its key at it. Of two with one key,
// which damage can leave, the later wins.
func (s *store) reindex(logger *zap.Logger) error {
	for s.values.Available() > 0 {
		batch, err := s.takeOldest(logger)
		if err != nil {
			return err
		}
		if batch == nil {
			continue
		}
		_, err = s.ch.UpdateAsync(context.Background(), func(tx *channel.Tx) error {
			for _, e := range batch.Events {
				if err := s.adoptTx(tx, e); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *store) adoptTx(tx *channel.Tx, e channel.Event) error {
	at, found, err := s.findTx(tx, string(e.Key))
	switch {
	case err != nil:
		return err
	case !found || !at.logged():
	case at.offset == e.Offset:
		return nil
	case at.offset < e.Offset:
		if err := tx.AckRange(s.values, at.offset, at.offset+1); err != nil {
			return err
		}
	}
	return s.setTx(tx, e.Key, slot{offset: e.Offset, size: int64(len(e.Body))})
}

// takeOldest returns some of the oldest live events, or nil if it met damage. One
// must be available.
func (s *store) takeOldest(logger *zap.Logger) (*channel.Batch, error) {
	batch, err := s.values.Take(context.Background(), stepEvents)
	if _, damaged := errors.AsType[*channel.GapError](err); damaged {
		logger.Error("Values are lost to damage", zap.Error(err))
		return nil, nil
	}
	return batch, err
}
