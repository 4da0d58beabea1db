package replay

import (
	"fmt"
	"iter"
)

// OpKind says what an [Op] does. Its number is stored.
type OpKind uint8

// The operations, with the fields that each uses.
const (
	OpAck        OpKind = iota + 1 // consumer ID acknowledges the offsets from A up to B
	OpCreate                       // consumer ID, named Data, starts at A; B is 1 if that was asked for
	OpDelete                       // consumer ID is deleted
	OpSeek                         // consumer ID starts again at A
	OpNote                         // consumer ID's note is Data
	OpTrim                         // the events below A are no longer kept
	OpGap                          // damage has cost the offsets from A up to B
	OpLimits                       // the limits are Data
	OpSeal                         // no event will follow
	OpState                        // Data is the whole state but its index
	OpCreateView                   // view ID is created: Data is its name, "/" and its kind
	OpDropView                     // view ID is dropped
	OpChange                       // Data is a transaction of view ID's changelog
	OpViewHealth                   // view ID's health is A, and its version at least B
	opKinds
)

func (k OpKind) String() string {
	names := [opKinds]string{"", "ack", "create", "delete", "seek", "note", "trim", "gap", "limits", "seal",
		"state", "create-view", "drop-view", "change", "view-health"}
	if k == 0 || k >= opKinds {
		return fmt.Sprintf("op(%d)", uint8(k))
	}
	return names[k]
}

// Op is one thing that a transaction does beside putting events. All kinds share
// one shape, so that there is one decoder.
type Op struct {
	Kind     OpKind
	ID, A, B uint64
	Data     []byte
}

// Ops is a list of encoded operations.
type Ops []byte

// Append adds an operation to the list.
func (ops Ops) Append(op Op) Ops {
	return appendBytes(appendUints(ops, uint64(op.Kind), op.ID, op.A, op.B), op.Data)
}

// All yields the operations, which refer to the list's bytes.
func (ops Ops) All() iter.Seq[Op] {
	return func(yield func(Op) bool) {
		for d := (decoder{rest: ops}); len(d.rest) > 0; {
			if op := d.op(); d.bad || !yield(op) {
				return
			}
		}
	}
}

func (ops Ops) valid() bool {
	d := decoder{rest: ops}
	for len(d.rest) > 0 {
		d.op()
	}
	return !d.bad
}

func (d *decoder) op() Op {
	kind := d.uint()
	if kind == 0 || kind >= uint64(opKinds) {
		d.fail()
	}
	return Op{Kind: OpKind(kind), ID: d.uint(), A: d.uint(), B: d.uint(), Data: d.bytes()}
}
