package test

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"weir/node/api/client"
)

// connectAll returns the clients that got in. The others must have been told that the node is full.
func (n *node) connectAll(ids []string) (in []*rawClient) {
	for _, id := range ids {
		c := n.rawClient(n.anonymous())
		if code := c.connect(id, ""); code == 0 {
			in = append(in, c)
		} else {
			equal(n.t, "the refusal", code, 0x97)
			check(n.t, c.Close())
		}
	}
	return in
}

func TestClientsAndStrangersLeaveTheNodeTheFilesThatItNeeds(t *testing.T) {
	t.Parallel()
	needsLinux(t)
	const descriptors, clients = 1024, 640
	hub := newKafkaNode(t, "--name", "hub", "--max-disk", "64MB")
	hub.limitDescriptors(descriptors)
	hub.capMemory(200)
	publisher := connected(t, hub.anonymous())
	in := hub.connectAll(series("c%d", 2*descriptors))
	equal(t, "the clients that got in", 1+len(in), clients)
	hub.awaitLog("the node may open 1024 files, which is enough for 640 connections")

	kafka := dialKafka(t, hub.Kafka)
	kafka.send(&kmsg.MetadataRequest{Version: 1})
	_, err := kafka.Read(make([]byte, 1))
	equal(t, "a Kafka client is turned away too", err != nil, true)

	ctx, disperse := context.WithCancel(t.Context())
	var gone sync.WaitGroup
	defer gone.Wait()
	defer disperse()
	loiter(ctx, t, &gone, hub.Mesh, 400, silent, habit{unknownNode(t), meshPing, meshPing})
	equal(t, "those who get in past the mesh's strangers, all of whom are told why not", len(hub.connectAll(series("late%d", 100))), 0)
	for _, address := range []string{hub.MQTT, hub.API, hub.Kafka} {
		loiter(ctx, t, &gone, address, 400, silent)
	}
	// This is several generations, for each of which the store opens new files.
	payload, noise := make([]byte, 500_000), rand.NewChaCha8([32]byte{})
	for range 40 {
		_, err := noise.Read(payload)
		check(t, err)
		publisher.Publish("a", payload)
		check(t, publisher.AwaitAck())
	}
	check(t, in[0].Close())
	eventually(t, "a client takes the free place", func() bool { return getsIn(hub.anonymous()) })
	site, link := hub.site("late", 0)
	link.SetUDPBlocked(true)
	site.awaitLink("hub", func(l client.Link) bool { return l.Transport == "tcp" })
	equal(t, "the node has run out of descriptors", strings.Contains(hub.stderr.String(), "too many open files"), false)
}
