package changelog

import (
	"cmp"
	"iter"

	"github.com/walchan/walchan/channel"
)

// Set gives a key a value when tx commits. An error also fails the Update, so checking
// it is optional.
func (t *Table) Set(tx *channel.Tx, key, value []byte) error { return t.change(tx, key, value, false) }

// Delete removes a key, if there is one, when tx commits. Errors are as for Set.
func (t *Table) Delete(tx *channel.Tx, key []byte) error { return t.change(tx, key, nil, true) }

func (t *Table) change(tx *channel.Tx, key, value []byte, deleted bool) error {
	if err := cmp.Or(checkSize("key", key, MaxKeySize), checkSize("value", value, MaxValueSize)); err != nil {
		return tx.Abort(err)
	}
	var small [256]byte
	change := appendChange(small[:0], key, value, deleted)
	if err := tx.Change(t.attached, change); err != nil {
		return err
	}
	data := change[len(change)-len(key)-len(value):]
	t.state.stage(tx, edit{newEntry(data, len(key)), deleted})
	return nil
}

// GetTx is Get, but sees the changes of tx and of every earlier transaction. If tx
// cannot commit it finds nothing, and [channel.Tx.Err] says why.
func (t *Table) GetTx(tx *channel.Tx, key []byte) (value []byte, ok bool) {
	if tx.Uses(t.attached) != nil {
		return nil, false
	}
	return export(t.state.getTx(tx, probe(key)))
}

// RangeTx is Range, but sees what GetTx would as the loop starts. The loop's body may
// change the table.
func (t *Table) RangeTx(tx *channel.Tx, from, to []byte) iter.Seq2[[]byte, []byte] {
	return scan(func() *tree {
		if tx.Uses(t.attached) != nil {
			return nil
		}
		return t.state.cloneTx(tx)
	}, from, to)
}

// PrefixTx is RangeTx over the keys that start with prefix.
func (t *Table) PrefixTx(tx *channel.Tx, prefix []byte) iter.Seq2[[]byte, []byte] {
	return t.RangeTx(tx, prefix, prefixEnd(prefix))
}
