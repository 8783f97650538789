package node

import (
	"io"
	"testing"
	"time"

	"weir/internal/testkit"
)

func TestBackupMustBeReadAt256KiBIn2Minutes(t *testing.T) {
	withNode(t, func(t *testing.T, r *rig) {
		r.must("POST /v1/publish?topic=a", noise(2<<20))
		// The reply's header and framing come on top.
		for _, c := range []struct {
			bytes   int64
			goingOn bool
		}{{240 << 10, false}, {257 << 10, true}} {
			conn := r.connect(r.ports.local)
			_, err := io.WriteString(conn, r.request("POST /v1/backup", ""))
			for i := 0; i < 3 && err == nil; i++ {
				time.Sleep(2*time.Minute - moment)
				_, err = io.CopyN(io.Discard, conn, c.bytes)
			}
			testkit.Equal(t, "the backup goes on", err == nil, c.goingOn)
			testkit.NoError(t, conn.Close())
		}
	})
}
