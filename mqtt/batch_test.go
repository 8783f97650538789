package mqtt

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"weir/internal/auth"
	"weir/internal/registry"
	"weir/internal/stream"
	"weir/store"
)

// A region takes the commands of all tenants through one batch.
func TestEmptyBatchForgetsTheTenantThatWasRefused(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		greedy, quiet := r.neighbours(registry.Quota{})
		r.connect("g", greedy)
		r.connect("q", quiet)
		who := map[string]*auth.Identity{}
		r.mu.Lock()
		for k, s := range r.sessions {
			who[k.client] = s.who
		}
		r.mu.Unlock()
		s, big := r.opts.Streams, make([]byte, 60000)
		var b stream.Batch
		for i := 0; ; i++ {
			err := s.Add(&b, who["g"], &store.Event{Topic: fmt.Sprint("t", i), Payload: big, Retain: true, QoS: 1})
			if errors.Is(err, stream.ErrRetainedFull) {
				break
			}
			check(t, errors.Join(err, s.Submit(&b, nil, nil)))
			time.Sleep(time.Second)
		}
		equal(t, "length", b.Len(), 0)
		equal(t, "coming before", s.RetainedAreComing(), false)
		check(t, s.Add(&b, who["q"], &store.Event{Topic: "x", Payload: []byte("v"), Retain: true, QoS: 1}))
		check(t, s.Submit(&b, nil, nil))
		time.Sleep(time.Minute)
		equal(t, "still coming after a minute", s.RetainedAreComing(), false)
	})
}
