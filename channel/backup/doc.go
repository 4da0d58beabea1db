// Package backup streams a live channel to an [io.Writer], and restores the stream
// into an empty directory.
//
// A backup holds the events, consumers, views and stored limits at one position.
// What the channel compresses or encrypts stays so: neither [Write] nor [Restore]
// needs a key, and opening the restored channel needs the same keys as the original.
//
// Checksums detect a backup that was cut or altered. They do not prove who made it.
package backup
