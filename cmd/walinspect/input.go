package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/walchan/walchan/cmd/walinspect/internal/show"
)

// standardStream stands for standard input or output where a file is named.
const standardStream = "-"

func inputName(name string) string {
	if name == standardStream {
		return "standard input"
	}
	return name
}

func withInput(name string, use func(io.Reader) error) error {
	if name == standardStream {
		return use(os.Stdin)
	}
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}

// sizeOf checks that inputs can be read, and returns their size for a progress bar.
func sizeOf(names []string) (total int64, _ error) {
	known := true
	for _, name := range names {
		if name == standardStream {
			known = false
			continue
		}
		info, err := os.Stat(name)
		switch {
		case err != nil:
			return 0, err
		case info.IsDir():
			return 0, usagef("%s is a directory, where a file is wanted", name)
		case !info.Mode().IsRegular(): // opening a named pipe would disturb its writer
			known = false
			continue
		}
		if err := withInput(name, func(io.Reader) error { return nil }); err != nil {
			return 0, fmt.Errorf("input: %w", err)
		}
		total += info.Size()
	}
	if !known {
		return show.UnknownTotal, nil
	}
	return total, nil
}
