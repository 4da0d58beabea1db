// Package jetstream relays a consumer's events into a NATS JetStream stream: in
// order, with their keys and headers, and acknowledging only what the stream has.
//
// Before you rely on it:
//   - Give the stream allow_batched. Without it order can only be kept by waiting
//     for each event, and the relay does that.
//   - An event's ID is its message id, so the stream drops repeats, but only within
//     its duplicate_window: two minutes by default.
//   - By default the server acknowledges before it syncs. See its sync_interval.
//   - The relay owns the consumer. Nothing else should take from it.
//
// docs/jetstream.md is the manual.
package jetstream
