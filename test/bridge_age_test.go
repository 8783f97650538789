package test

import (
	"testing"

	"weir/internal/natstest"
)

// newNodeWithALapsedEvent has one on disk between two of a stream that keeps its own for longer.
func newNodeWithALapsedEvent(t *testing.T) *node {
	n := newNode(t)
	n.run("stream add brief --filter brief --max-age 1s").succeeds()
	n.run("pub a first").succeeds()
	n.run("pub brief lapsed").succeeds()
	n.run("pub a second").succeeds()
	eventually(t, "it has lapsed", func() bool { return n.run("read brief").succeeds() == "" })
	return n
}

func TestBridgeFromStartSendsNoLapsedEventToMQTT(t *testing.T) {
	t.Parallel()
	n, broker := newNodeWithALapsedEvent(t), newOldBroker(t, "")
	watch := broker.watcher("#")
	broker.stop()
	n.run("bridge add old --out # --from start --url " + broker.url()).succeeds()
	n.run("pub brief owed").succeeds()
	n.kill()
	n.serve()
	broker.serve()
	equal(t, "at Mosquitto", watch("-C", "3").succeeds(), "first\nsecond\nowed\n")
	equal(t, "lost", n.awaitSent("old", 3).Lost, 0)
}

func TestBridgeFromStartSendsNoLapsedEventToJetStream(t *testing.T) {
	t.Parallel()
	n, l := newNodeWithALapsedEvent(t), newLake(t, natstest.Options{})
	n.run("bridge add lake --out # --from start --url " + l.URL()).succeeds()
	n.run("pub brief owed").succeeds()
	flow := n.awaitSent("lake", 3)
	equal(t, "carried", flow.Carried, 3)
	equal(t, "lost", flow.Lost, 0)
}
