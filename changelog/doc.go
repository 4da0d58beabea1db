// Package changelog keeps ordered tables whose changes commit with a channel's
// events, so that acknowledging the input, changing the state and putting the output
// happen together or not at all.
//
// A [Table] lives in memory, whole. On disk it is a changelog and two snapshots, from
// which [OpenTable] restores it without reading an event.
//
// Methods that take a [channel.Tx] see that transaction's changes and those of every
// earlier one. All others see committed state only. Keys and values are copied on the
// way in and on the way out, so the caller may keep or change any slice.
//
// A table's version counts its changes. It is the position from which a feed resumes:
// see [Table.Changes], [Table.Follow] and [Table.CopyAndFollow].
package changelog
