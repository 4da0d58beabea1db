//go:build !unix

package main

// checkOwner has nothing to check where new files inherit the directory's access.
func checkOwner(string) error { return nil }
