// Package wal is a write-ahead log: checksummed frames, appended by storing into
// mapped segment files, and made durable by syncs that concurrent writers share.
//
// [Open] recovers a log. [Log.Append] adds a frame, which survives kill -9 at
// once and a power cut after [Log.Sync]. A [Reader] copies frames out, and
// [Log.Trim] discards old segments.
//
// Recovery tells a torn tail, which it cuts, from damage, which it steps over:
// every frame records how far the log was synced when it was written, and only a
// bad frame below such a mark is damage. Open reads the whole log. A program that
// keeps a checkpoint uses [OpenDir], [Dir.Scan] and [Dir.Start] to read only what
// follows it.
//
// A failed sync is final. The log refuses to write until it is opened again.
package wal
