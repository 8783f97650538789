package coordinator

import (
	"sync"
	"sync/atomic"

	"weir/internal/stream"
)

// allowance is a bound for the whole node, of which every tenant is sure of a part.
type allowance struct {
	limit  int64
	used   atomic.Int64
	ledger stream.Ledger
	taking sync.Mutex
}

// fits takes nothing, so callers that race can each pass the limit by what they then add.
func (a *allowance) fits(streams *stream.Service, tenant string, more int) bool {
	return more <= 0 || streams.Fits(&a.ledger, tenant, int64(more), a.limit-a.used.Load(), a.limit)
}

// take adds bytes if they fit, and reports whether they did.
func (a *allowance) take(streams *stream.Service, tenant string, bytes int) bool {
	a.taking.Lock()
	defer a.taking.Unlock()
	fits := a.fits(streams, tenant, bytes)
	if fits {
		a.add(tenant, bytes)
	}
	return fits
}

func (a *allowance) add(tenant string, bytes int) {
	if bytes != 0 {
		a.used.Add(int64(bytes))
		a.ledger.Add(tenant, int64(bytes))
	}
}
