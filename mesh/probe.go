package mesh

import (
	"context"
	"crypto/ed25519"
	"errors"
	"iter"
	"sync"
	"time"

	"weir/internal/registry"
	"weir/mesh/internal/carrier"
	"weir/store"
)

// probeTimeout leaves room for a handshake with losses over a satellite.
const probeTimeout = 5 * time.Second

// StateReader is a store's state, whether or not a node has it open.
type StateReader interface {
	State(store.Table) iter.Seq2[string, []byte]
}

// Uplink is a node that this one dials.
type Uplink struct {
	Name string
	// Relation is what it is to this node.
	Relation  registry.Relation
	Addresses []string
	key       ed25519.PublicKey
}

// Uplinks returns the nodes that this one dials, in order of preference.
func (m *Mesh) Uplinks() []Uplink {
	m.joining.Lock()
	defer m.joining.Unlock()
	return m.uplinks()
}

// StoredUplinks is Uplinks for a node that would start with this state, which is nil at first, and these Options.Join and Options.Uplinks.
func StoredUplinks(state StateReader, join *Invitation, addresses []string) ([]Uplink, error) {
	m := &Mesh{opts: Options{Join: join, Uplinks: addresses}, contacts: map[store.NodeID]*contact{}}
	if state != nil {
		if err := m.loadContacts(state); err != nil {
			return nil, err
		}
	}
	if join != nil && (state == nil || !wasUsed(state, join)) {
		c := &contact{Invitation: join, order: uint64(len(m.contacts))}
		m.contacts[c.id()] = c
	}
	return m.uplinks(), nil
}

func (m *Mesh) uplinks() (all []Uplink) {
	for _, c := range m.contactsInOrder() {
		if c.stage != ended {
			addresses, fixed := m.addressesOf(c)
			if members := c.itinerary.addresses(); len(members) > 0 && !fixed {
				addresses = members
			}
			all = append(all, Uplink{c.inviter, c.as.Reverse(), addresses, c.key})
		}
	}
	return all
}

// Path is what became of a handshake by each transport at one address.
type Path struct {
	Address   string
	QUIC, TCP Handshake
}

// Handshake has either an error or the time that it took.
type Handshake struct {
	Took time.Duration
	Err  error
}

// WrongNode reports whether another node than the uplink answers at the address.
func (p Path) WrongNode() bool {
	return errors.Is(p.QUIC.Err, carrier.ErrWrongKey) || errors.Is(p.TCP.Err, carrier.ErrWrongKey)
}

// Probe tries every address by both transports. It shows a key of no node and
// sends no greeting, so it neither uses an invitation nor disturbs a link.
func (u Uplink) Probe(ctx context.Context) ([]Path, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	e, err := carrier.New(carrier.Options{Key: key})
	if err != nil {
		return nil, err
	}
	paths := u.probeWith(ctx, e.Probe)
	return paths, errors.Join(e.Close(), ctx.Err())
}

func (u Uplink) probeWith(ctx context.Context, shake func(ctx context.Context, key ed25519.PublicKey, address, transport string) (time.Duration, error)) []Path {
	patience, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	paths := make([]Path, len(u.Addresses))
	var probing sync.WaitGroup
	for i, address := range u.Addresses {
		paths[i].Address = address
		for transport, h := range map[string]*Handshake{carrier.QUIC: &paths[i].QUIC, carrier.TCP: &paths[i].TCP} {
			probing.Go(func() { h.Took, h.Err = shake(patience, u.key, address, transport) })
		}
	}
	probing.Wait()
	return paths
}
