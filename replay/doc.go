// Package replay gives meaning to a channel's files: the transaction that each
// frame holds, the state that transactions fold into, and recovery of that state.
// The live channel, recovery and the inspection tools all use this one decoder
// and this one [State.Apply].
//
// Programs that put and take events need only package channel. This one is for
// tools that look at a channel's directory; docs/format.md has the byte tables.
//
// [Verify], [PlanRepair], their reports and the types that package channel aliases
// keep working in later releases. The rest is how this module's packages share the
// encoding, and may change, though the bytes that it reads will not.
package replay
