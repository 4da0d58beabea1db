//go:build unix

package main

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

// openIdentified opens a file, and returns an id that a rename does not change.
func openIdentified(path string) (*os.File, string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, "", err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, "", errors.Join(err, file.Close())
	}
	stat := info.Sys().(*syscall.Stat_t)
	return file, fmt.Sprintf("%d:%d", stat.Dev, stat.Ino), nil
}
