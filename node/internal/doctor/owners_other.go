//go:build !unix

package doctor

import "io/fs"

func strayIn(_, _ fs.FileInfo) bool { return false }

func openToOthers(fs.FileInfo) bool { return false }
