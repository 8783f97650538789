// Package check judges a fault run. It compares what clients were told with what
// nodes and groups hold, by the promises in the manual alone: it imports nothing of weir's.
package check

import (
	"fmt"
	"math"
	"slices"
)

// Tick orders what the test's clients and its faults did. The first is 1.
type Tick int64

const never Tick = math.MaxInt64

// Reach is how far the events of a stream must go. A run has one stream of each, by that name.
type Reach string

// The values are those of weir stream add --replication.
const (
	Up         Reach = "up"
	Everywhere Reach = "everywhere"
	Local      Reach = "local"
)

// Node is a node's place in a mesh of sites and hubs, in which all hubs are peers.
type Node struct {
	Name, Twin string
	// Hubs is empty for a hub.
	Hubs []string
}

// Key names a publish. A publisher numbers its own in the order in which it sends them.
type Key struct {
	Publisher string
	Number    int
}

func (k Key) String() string { return fmt.Sprint(k.Publisher, "#", k.Number) }

// Outcome is what a publisher was told.
type Outcome uint8

// A publish with no answer may be stored or not. One that was refused must not be.
const (
	Unanswered Outcome = iota
	Acknowledged
	Refused
)

// Publish is one event, as its publisher saw it.
type Publish struct {
	Key
	Node     string
	Stream   Reach
	Checksum uint32
	Outcome  Outcome
	// Resent means that there was more than one attempt, which the node must see through.
	Resent bool
	// Perishable means that it can do so only for a day, as with a Kafka producer.
	Perishable bool
	// Sent is before the first attempt, and Answered after the last.
	Sent, Answered Tick
}

// Restore put a node back to some moment between From and To.
type Restore struct {
	Node     string
	From, To Tick
}

// Leap is a start of a node whose clock has been stepped since the last. It cannot tell the step from time that it spent down.
type Leap struct {
	Node string
	At   Tick
}

// Event is one that a node has shown.
type Event struct {
	Key
	// ID is the lane, a dash and the number.
	ID       string
	Stream   Reach
	Checksum uint32
	Late     bool
}

// Delivery is an event that a node's group of the stream Up handed out, some time between Asked and Got.
type Delivery struct {
	Event
	Asked, Got Tick
	// Settled is after the node had accepted the acknowledgement, or zero.
	Settled Tick
}

// History is all that the test did and was told.
type History struct {
	Nodes     []Node
	Publishes map[Key]Publish
	// Deliveries are by node, in order.
	Deliveries map[string][]Delivery
	Restores   []Restore
	Leaps      []Leap
	// Flipped has the nodes at which a bit was flipped, and Forgetful those that then reported lost changes of state.
	Flipped, Forgetful map[string]bool
}

// Holding is what a node has in the end, and what it says about that.
type Holding struct {
	// Log has each stream's events in their order.
	Log []Event
	// Lanes and Problems are from the node's audit.
	Lanes    map[string]Lane
	Problems []string
}

// Lane counts the events that a node has, those that its disk has lost, and those that it never got.
type Lane struct{ Accepted, Held, Damaged, Missing int }

// settledBy is a tick by which the publish was stored, if it ever was.
func (p Publish) settledBy() Tick {
	if p.Outcome == Unanswered {
		return never
	}
	return p.Answered
}

// forfeit reports whether the publish's own node may have gone back to before it.
func (h *History) forfeit(p Publish) bool { return h.restoredBetween(p.Node, p.Sent, p.settledBy()) }

func (h *History) restoredBetween(node string, from, to Tick) bool {
	return slices.ContainsFunc(h.Restores, func(r Restore) bool { return r.Node == node && r.From <= to && from <= r.To })
}

// mayRepeat reports whether the node may have forgotten the publish before its publisher sent it again.
func (h *History) mayRepeat(p Publish) bool {
	during := func(l Leap) bool { return l.Node == p.Node && p.Sent <= l.At && l.At <= p.settledBy() }
	return p.Resent && (h.forfeit(p) || h.Forgetful[p.Node] || p.Perishable && slices.ContainsFunc(h.Leaps, during))
}

func (n Node) isHub() bool { return len(n.Hubs) == 0 }

func (n Node) atSiteOf(origin string) bool { return n.Name == origin || n.Twin == origin }

func (n Node) isOwed(p Publish) bool {
	return n.atSiteOf(p.Node) || p.Stream == Everywhere || p.Stream == Up && n.isHub()
}

// getsFrom reports whether a node must end with an event if another does.
// Damage is repaired from any neighbour that it went to, but a restore is not.
func (h *History) getsFrom(n, from Node, p Publish) bool {
	switch {
	case n.Name == p.Node && h.forfeit(p):
		return false
	case from.Name == n.Twin:
		return true
	case slices.Contains(n.Hubs, from.Name):
		return !n.atSiteOf(p.Node) || !h.forfeit(p)
	case slices.Contains(from.Hubs, n.Name):
		return from.atSiteOf(p.Node)
	}
	return n.isHub() && from.isHub()
}
