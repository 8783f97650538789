package test

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"weir/internal/lean"
	"weir/node/api/client"
)

// limitDescriptors restarts the node so that it may open only so many files and sockets.
func (n *node) limitDescriptors(count int) {
	n.stop()
	n.process = command(n.t, "sh", append([]string{"-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, count), "sh"}, n.Args...)...).start()
	n.awaitPort(n.MQTT)
}

func (p *process) descriptors() int {
	open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", p.Process.Pid))
	check(p.t, err)
	return len(open)
}

func needsLinux(t testing.TB) {
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux")
	}
}

// crowdEveryPort brings more strangers than the node has descriptors, and returns what sends them away.
func (n *node) crowdEveryPort(each int) (disperse func()) {
	ctx, cancel := context.WithCancel(n.t.Context())
	var arriving, gone sync.WaitGroup
	secure := n.tlsConfig()
	secure.CurvePreferences = []tls.CurveID{tls.X25519} // the cheapest
	const (
		request = "GET /healthz HTTP/1.1\r\nHost: a\r\n\r\n"
		upgrade = "GET /mqtt HTTP/1.1\r\nHost: a\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n" +
			"Sec-WebSocket-Protocol: mqtt\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
		kafkaFrame = "\x00\x00\x10\x00"
	)
	slowHeader, regular := habit{secure, "GET / HTTP/1.1\r\nHost: ", "a"}, habit{secure, request, request}
	for address, habits := range map[string][]habit{
		n.MQTT:     {silent, slowConnect(nil, 1), slowConnect(nil, 5000)},
		n.MQTTTLS:  {silent, slowHello, slowConnect(secure, 1), slowHello},
		n.API:      {silent, slowHeader, slowHello, regular, slowHello, {secure, upgrade, ""}},
		n.Enrol:    {silent, slowHeader, slowHello, regular, slowHello},
		n.Kafka:    {silent, {nil, kafkaFrame, "\x00"}},
		n.KafkaTLS: {silent, slowHello, {secure, kafkaFrame, "\x00"}, slowHello},
		n.Mesh:     {silent, {unknownNode(n.t), meshPing, meshPing}, slowHello, {unknownNode(n.t), meshPing, meshPing}},
	} {
		arriving.Go(func() { loiter(ctx, n.t, &gone, address, each, habits...) })
	}
	disperse = func() {
		cancel()
		arriving.Wait()
		gone.Wait()
	}
	n.t.Cleanup(disperse)
	loiterOverQUIC(ctx, n.t, &gone, n.Mesh, each/2)
	arriving.Wait()
	return disperse
}

// It is not parallel, because its strangers take half of the descriptors that this process may have.
func TestThousandsOfStrangersStarveNoClientAndNoLink(t *testing.T) {
	needsLinux(t)
	const descriptors, strangersAtEachPort, maxGrowthMB = 4096, 1000, 300
	hub := newKafkaNode(t, "--name", "hub")
	hub.limitDescriptors(descriptors)
	device := hub.device("app", "--allow", "#")
	early, _ := hub.site("early", 0, "--allow-anonymous")
	early.awaitLink("hub", settled)
	subscriber, regular := connected(t, device), hub.callerWith(basic(device))
	check(t, subscriber.Subscribe("by/+"))
	arrives := func(way string) {
		t.Helper()
		payload, err := subscriber.Receive()
		check(t, cmp.Or(err, subscriber.Flush()))
		equal(t, "the event", string(payload), way)
	}
	publishes := func(way string, c *lean.Conn) {
		t.Helper()
		c.Publish("by/mqtt", []byte(way))
		check(t, c.AwaitAck())
		arrives(way)
	}
	calm := hub.capMemory(maxGrowthMB).descriptors()
	disperse := hub.crowdEveryPort(strangersAtEachPort)

	for _, transport := range []string{"plain", "tls", "websocket"} {
		c, err := lean.Login(hub.dial(t, transport, device.TLS), device, transport, false)
		check(t, err)
		publishes(transport, c)
		check(t, c.Close())
	}
	large := hub.rawClient(device)
	equal(t, "a large CONNECT", large.connect("large", will("w", 20_000)), 0)
	regular.send("POST /v1/publish?topic=by/https", "https").succeeded(t)
	arrives("https")
	hub.addTopic("readings", 1)
	for _, producer := range []*kgo.Client{hub.franz(), hub.franzAs(device)} {
		check(t, producer.ProduceSync(patient(t), &kgo.Record{Topic: "readings", Value: []byte("1")}).FirstErr())
	}
	status, _ := ask(t, hub.https(), hub.Enrol, "", "GET /.well-known/est/cacerts", "")
	equal(t, "the port for enrolment", status, http.StatusOK)
	publishes("old link", connected(t, early.anonymous()))
	late, link := hub.site("late", 0, "--allow-anonymous")
	for _, transport := range []string{"quic", "tcp"} {
		link.SetUDPBlocked(transport == "tcp")
		late.awaitLink("hub", func(l client.Link) bool { return l.Transport == transport })
		publishes(transport, connected(t, late.anonymous()))
	}

	equal(t, "the node has run out of descriptors", strings.Contains(hub.stderr.String(), "too many open files"), false)
	disperse()
	eventually(t, "the strangers' descriptors are free", func() bool { return hub.descriptors() < calm+20 })
}
