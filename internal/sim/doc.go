// Package sim is a simulated machine for tests: a [Disk] that knows what a crash
// would keep, and a [Machine] whose clock, randomness and background jobs follow a
// seed. The production code runs on it unchanged.
//
// The disk promises no more than Linux does:
//
//   - At a power cut each unsynced 512-byte sector is old or new, or has garbage in
//     the bytes that changed. Each unsynced create, rename, delete and resize is
//     kept or not.
//   - A store to a mapping makes no call, and is found by comparing bytes.
//   - A failed sync writes some of its pages and marks them all clean. Only a later
//     write or store makes one dirty again.
//   - The page cache outlives kill -9.
//
// Like Windows, it refuses to rename, remove or shorten a file that is mapped.
package sim
