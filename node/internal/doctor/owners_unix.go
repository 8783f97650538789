//go:build unix

package doctor

import (
	"io/fs"
	"syscall"
)

// strayIn allows anything in root's directory, such as a volume that is open to a group.
func strayIn(dir, file fs.FileInfo) bool {
	owner := dir.Sys().(*syscall.Stat_t).Uid
	return owner != 0 && file.Sys().(*syscall.Stat_t).Uid != owner
}

func openToOthers(file fs.FileInfo) bool { return file.Mode().Perm()&0o077 != 0 }
