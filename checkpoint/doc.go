// Package checkpoint saves a program's state so that a crash at any moment
// leaves the last saved state, or the one being saved, whole.
//
// A [Pair] is two files, the regions, that saves alternate between. Each ends in
// a trailer with a timestamp and a checksum of the body, and the newest valid
// region wins, as in section 4 of Rosenblum and Ousterhout's paper on the
// log-structured file system. Regions are allocated ahead and overwritten in
// place, so a small save costs one sync, and a save that fits needs no free space.
// Bodies are streamed, and may be far larger than memory.
//
// A pair takes no lock: the caller sees to it that one pair at a time saves to a
// name. Any number of read-only pairs may watch it, from any process.
package checkpoint
