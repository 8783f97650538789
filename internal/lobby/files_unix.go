//go:build unix

package lobby

import "syscall"

// MaxFiles returns how many the process may have open: the soft limit, which Go has raised to the hard one.
func MaxFiles() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return Unlimited // it fails only for a resource that does not exist
	}
	return int(min(limit.Cur, Unlimited))
}
