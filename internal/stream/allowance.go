package stream

import (
	"sync"
	"sync/atomic"
)

// Allowance is a bound for the whole node, of which every tenant is sure of a part.
type Allowance struct {
	// Limit does not change once the allowance is in use.
	Limit int64

	service *Service
	used    atomic.Int64
	ledger  Ledger
	// taking makes one step of finding room and taking it.
	taking sync.Mutex
}

// Allow returns an allowance of which nothing is used.
func (s *Service) Allow(limit int64) *Allowance { return &Allowance{Limit: limit, service: s} }

// Used returns what all tenants have together.
func (a *Allowance) Used() int64 { return a.used.Load() }

// Fits takes nothing, so callers that race can each pass the limit by what they then add.
func (a *Allowance) Fits(tenant string, more int64) bool { return a.FitsWithin(a.Limit, tenant, more) }

// FitsWithin is Fits as if the allowance had another limit.
func (a *Allowance) FitsWithin(limit int64, tenant string, more int64) bool {
	return more <= 0 || a.service.Fits(&a.ledger, tenant, more, limit-a.Used(), limit)
}

// Take adds an amount if it fits, and reports whether it did.
func (a *Allowance) Take(tenant string, amount int64) bool {
	a.taking.Lock()
	defer a.taking.Unlock()
	fits := a.Fits(tenant, amount)
	if fits {
		a.Add(tenant, amount)
	}
	return fits
}

// Add counts an amount whether it fits or not. A negative one is given back.
func (a *Allowance) Add(tenant string, amount int64) {
	if amount != 0 {
		a.used.Add(amount)
		a.ledger.Add(tenant, amount)
	}
}
