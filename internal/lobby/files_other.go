//go:build !unix

package lobby

// MaxFiles returns how many the process may have open.
func MaxFiles() int { return Unlimited }
