// Package worker handles a consumer's events on several goroutines, in order for
// each key, with retries and dead letters.
//
// Before you rely on it:
//   - A handler may see an event again after a crash. [Update] makes its effect on
//     the same channel happen exactly once.
//   - Events without a key have no order among themselves.
//   - A failure is retried without limit, unless it is [Permanent] or
//     [Options.MaxAttempts] is set. Meanwhile later events of that key wait.
//   - [Run] owns the consumer and its note. Nothing else should take from it.
//
// docs/workers.md is the manual.
package worker
