// Package otel is a storage extension for the OpenTelemetry Collector, of type
// walchan_storage. It takes the place of file_storage behind an exporter's
// persistent queue, and behind any other component that keeps state.
//
// Each client has a channel of its own. Large values are events in its log, and a
// table maps keys to their offsets, so memory follows the number of keys.
//
// Before you rely on it:
//   - A batch that stores a value returns once it survives a power cut. One that
//     only deletes, or writes the queue's metadata, is synced within a second.
//   - When full it refuses new items with [storage.ErrStorageFull], and lets the
//     queue drain.
//   - It does not read the files of file_storage. Drain that queue first.
//
// docs/otel.md is the manual.
package otel
