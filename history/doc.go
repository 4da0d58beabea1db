// Package history keeps the story of each run of a channel, so that what happened
// before a crash can be looked up after it.
//
// [Record] follows an open channel: its recovery, checkpoints, lag and throughput,
// gaps, drops and errors, and documents of the caller's own. When the run ends that
// becomes one [Archive], a compressed file of bounded size. A run that crashes is
// archived by the next Record in the same directory, and marked so.
//
// A recorder sees no event and holds back no segment. This package links no module
// that package channel does not, and no network code. Package history/server
// collects the archives of many agents and serves them.
package history
