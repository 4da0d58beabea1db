//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/walchan/walchan/replay"
	"github.com/walchan/walchan/wal"
)

// checkOwner keeps root from adding private files to another user's channel, which
// that user's agent could then not open.
func checkOwner(dir string) error {
	for _, name := range []string{wal.LockName, replay.RegionsName + ".a", replay.RegionsName + ".b"} {
		info, err := os.Stat(filepath.Join(dir, name))
		if err != nil {
			continue // there is no channel yet, or Open will say what is wrong
		}
		if owner := info.Sys().(*syscall.Stat_t).Uid; int(owner) != os.Geteuid() {
			return advisedError{
				fmt.Errorf("%s belongs to user %d, who could not read the files that this user would add", dir, owner),
				fmt.Sprintf("run it as that user: sudo -u '#%d' walinspect ...", owner),
			}
		}
	}
	return nil
}
