// Package channel is a durable queue to embed in an agent.
//
// There is one log of atomic transactions, and everything else is a fold over it.
// [Channel.Put] and [Channel.Update] return once their transaction survives a
// power cut. Each named [Consumer] gets every event at least once, in order, and
// an event is kept until all of them have acknowledged it.
//
// Before you rely on it:
//   - Delivery is at least once. After a crash, events that were taken but not
//     acknowledged come again, with the same ID.
//   - With no consumer nothing is ever discarded, and one that is abandoned keeps
//     all that follows it. Set [Options.MaxBytes].
//   - An error from Put means "not stored", except [ErrOutcomeUnknown].
//   - Take returns a [*GapError] once for events that damage has cost. Log it and
//     take again.
//   - After [ErrFailed] nothing more is written. Close the channel and open it again.
//
// A Channel and its consumers are safe for concurrent use. docs/guide.md is the manual,
// and docs/durability.md has the promises in full.
package channel
