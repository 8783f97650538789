package test

import (
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"weir/internal/natstest"

	"weir/node/api/client"
)

func TestRoutesWorkAtEachLimitAndFailCheaplyFarAbove(t *testing.T) {
	t.Parallel()
	n := newNode(t, "--allow-anonymous", "--max-disk", "1GB").capMemory(100)
	n.run("route add payload --filter payload --to out --when", "len(payload) > 0").succeeds()
	n.run("route add topic --filter topic/+ --window 1h --to s/{1}").succeeds()
	n.run("route add value --filter value --window 1h --to s").succeeds()
	c, text := n.connectedRaw(n.anonymous(), "one"), func(bytes int) string { return strings.Repeat("x", bytes) }
	for route, events := range map[string][2][2]string{
		"payload": {{"payload", text(64 << 10)}, {"payload", text(1000 << 10)}},
		"topic":   {{"topic/" + text(510), "1"}, {"topic/" + text(8000), "1"}},
		"value":   {{"value", "-1e250"}, {"value", "1e308"}},
	} {
		for _, e := range events {
			equal(t, "the answer is no refusal", c.publish(e[0], "", e[1])&0x80, 0)
		}
		eventually(t, "the route "+route+" has taken one and failed at one", func() bool {
			r := n.showRoute(route)
			return r.Written+r.OpenWindows == 1 && r.Failed == 1
		})
	}
}

func TestCopiesOfAnEventStopAtTheirNumberAndSize(t *testing.T) {
	t.Parallel()
	const routes, limit = 64, 16
	n := newNode(t, "--max-disk", "64MB").capMemory(100)
	admin := n.bearer("admin")
	for _, name := range series("r%d", routes) {
		admin.send("POST /v1/routes", `{"name": "`+name+`", "filter": "a", "to": "`+name+`"}`).works(t, "a route")
	}
	// One write may have 8 MB.
	admin.send("POST /v1/publish?topic=a", strings.Repeat("x", 400_000)).works(t, "an event whose copies fit")
	admin.send("POST /v1/publish?topic=a", strings.Repeat("x", 1_000_000)).namesLimit(t, "one whose copies take twice that", "with what routes add")
	equal(t, "the events", n.stored(), 1+limit)
}

func TestWindowsOfARouteStopAtTheirNumber(t *testing.T) {
	t.Parallel()
	const limit, far = 10_000, 200_000
	n := newNode(t, "--allow-anonymous", "--max-disk", "2GB").capMemory(150)
	n.run("route add sum --filter raw/+ --window 30d --to sum/{1}").succeeds()
	c := n.connectedRaw(n.anonymous(), "one")
	publish := func(from, to int) (r client.Route) {
		var events strings.Builder
		for i := from; i < to; i++ {
			events.WriteString(rawPacket(0x30, prefixed(fmt.Sprint("raw/", i)), "\x00", "1"))
		}
		c.send(events.String())
		eventually(t, "each is in a window or a summary", func() bool {
			r = n.showRoute("sum")
			return int(r.Written)+int(r.OpenWindows) == to
		})
		return r
	}
	equal(t, "the windows at the limit", int(publish(0, limit).OpenWindows), limit)
	equal(t, "they are no more far above it", publish(limit, far).OpenWindows <= limit, true)
}

// mockBroker lets each client in, answers its pings and grants what it subscribes to. Then it shows act the packet.
func mockBroker(t *testing.T, act func(conn net.Conn, p *packets.ControlPacket)) (url string) {
	return "mqtt://" + listen(t, func(_ int, conn net.Conn) {
		for p, err := packets.ReadPacket(conn); err == nil; p, err = packets.ReadPacket(conn) {
			switch asked := p.Content.(type) {
			case *packets.Connect:
				_, err = (&packets.Connack{Properties: new(packets.Properties)}).WriteTo(conn)
			case *packets.Pingreq:
				_, err = new(packets.Pingresp).WriteTo(conn)
			case *packets.Subscribe:
				_, err = (&packets.Suback{PacketID: asked.PacketID, Reasons: []byte{1}, Properties: new(packets.Properties)}).WriteTo(conn)
			}
			if err != nil {
				return
			}
			act(conn, p)
		}
	})
}

func TestBridgeHoldsLittleOfABacklogThatItsBrokerNeverAcknowledges(t *testing.T) {
	t.Parallel()
	const events, eventBytes, limitBytes = 600, 500_000, 8 << 20
	var sent atomic.Int64
	url := mockBroker(t, func(conn net.Conn, p *packets.ControlPacket) {
		if event, ok := p.Content.(*packets.Publish); ok && event.Topic == "small" {
			_, _ = (&packets.Puback{PacketID: event.PacketID, Properties: new(packets.Properties)}).WriteTo(conn) // the next read tells
		} else if ok {
			sent.Add(eventBytes)
		}
	})
	n := newNode(t, "--allow-anonymous", "--max-disk", "2GB").capMemory(150)
	n.run("bridge add cloud --out # --max-in-flight 4096 --url " + url).succeeds()
	n.pubLines("small", lines("opens the window ", 5000))
	n.publishLarge("large", events, eventBytes)
	eventually(t, "the bridge has sent what it holds", func() bool { return sent.Load() >= limitBytes/2 })
	equal(t, "that is within its memory", sent.Load() <= limitBytes+eventBytes, true)
}

func TestBridgeHoldsLittleOfAFloodThatAQuotaHoldsBack(t *testing.T) {
	t.Parallel()
	const events, eventBytes = 4000, 100_000
	flooded := make(chan int, 1)
	url := mockBroker(t, func(conn net.Conn, p *packets.ControlPacket) {
		if p.Type == packets.SUBSCRIBE {
			flooded <- pour(conn, "", rawPacket(0x30, prefixed("a"), "\x00", strings.Repeat("x", eventBytes)), events)
		}
	})
	n := newNode(t).capMemory(80)
	n.run("tenant set default --max-rate 1").succeeds()
	n.run("bridge add cloud --in # --url " + url).succeeds()
	receive(t, flooded)
	eventually(t, "an event is stored", func() bool { return n.stored() > 0 })
}

func TestBridgeHoldsLittleOfAJetStreamBacklogThatAQuotaHoldsBack(t *testing.T) {
	t.Parallel()
	const events, eventBytes, limitBytes = 400, 500_000, 8 << 20
	n, l := newNode(t).capMemory(100), newLake(t, natstest.Options{})
	orders, payload := l.addOrders(1), strings.Repeat("x", eventBytes)
	for range events {
		l.pub("orders.eu", payload, nil)
	}
	n.run("tenant set default --max-rate 1").succeeds()
	n.run("bridge add orders --in orders/# --remote-stream ORDERS --in-from start --url " + l.URL()).succeeds()
	n.awaitReceived("orders", 3)
	var fetched uint64
	for consumer := range orders.ListConsumers(t.Context()).Info() {
		fetched = max(fetched, consumer.Delivered.Stream)
	}
	if stored := n.stored(); fetched == 0 || fetched > stored+limitBytes/eventBytes+1 {
		t.Errorf("the bridge has fetched %d events and stored %d", fetched, stored)
	}
}

func TestBridgeHoldsLittleOfABacklogForJetStream(t *testing.T) {
	t.Parallel()
	const events, eventBytes = 600, 500_000
	n, l := newNode(t, "--allow-anonymous", "--max-disk", "2GB").capMemory(200), newLake(t, natstest.Options{})
	n.publishLarge("large", events, eventBytes)
	n.run("bridge add lake --out # --from start --url " + l.URL()).succeeds()
	equal(t, "lost", n.awaitSent("lake", events).Lost, 0)
}
