package mqtt

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eclipse/paho.golang/packets"
)

// client is a scripted peer. It speaks MQTT 5 through paho's codec, and the older versions by hand.
type client struct {
	t       testing.TB
	conn    net.Conn
	old     bool
	lastID  uint16
	connack *packets.Connack

	mu      sync.Mutex
	arrived [][]byte
	closed  bool
	stalled chan struct{}
}

func (r *rig) dial() *client {
	ours, theirs := net.Pipe()
	go r.ServeConn(theirs, r.directory.Anonymous())
	return r.clientOn(ours)
}

func (r *rig) clientOn(conn net.Conn) *client {
	c := &client{t: r.t, conn: conn}
	go c.listen()
	r.t.Cleanup(c.resume)
	return c
}

func (c *client) listen() {
	for from := bufio.NewReader(c.conn); ; {
		first, err := from.ReadByte()
		size, _ := binary.ReadUvarint(from) // a failure shows again in the next read
		body := make([]byte, size)
		if err == nil {
			_, err = io.ReadFull(from, body)
		}
		c.mu.Lock()
		if c.closed = err != nil; err == nil {
			c.arrived = append(c.arrived, raw(first, body))
		}
		stalled := c.stalled
		c.mu.Unlock()
		if err != nil {
			return
		} else if stalled != nil {
			<-stalled
		}
	}
}

// stall stops reading after the next packet.
func (c *client) stall() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stalled = make(chan struct{})
}

func (c *client) resume() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stalled != nil {
		close(c.stalled)
		c.stalled = nil
	}
}

func raw(first byte, parts ...[]byte) []byte {
	body := slices.Concat(parts...)
	return append(binary.AppendUvarint([]byte{first}, uint64(len(body))), body...)
}

func u16(n uint16) []byte   { return binary.BigEndian.AppendUint16(nil, n) }
func field(s string) []byte { return append(u16(uint16(len(s))), s...) }

func encode(p io.WriterTo) []byte {
	var b bytes.Buffer
	if _, err := p.WriteTo(&b); err != nil {
		panic(err)
	}
	return b.Bytes()
}

// write does not mind a broker that has closed, which is often what a test is about.
func (c *client) write(b []byte) { _, _ = c.conn.Write(b) }

func (c *client) send(p io.WriterTo) { c.write(encode(p)) }

// poll returns the next packet, or nil if none is coming without more input or time.
func (c *client) poll() *packets.ControlPacket {
	c.t.Helper()
	take := func() (b []byte) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if len(c.arrived) > 0 {
			b, c.arrived = c.arrived[0], c.arrived[1:]
		}
		return b
	}
	b := take()
	if b == nil {
		synctest.Wait()
		if b = take(); b == nil {
			return nil
		}
	}
	if c.old {
		b = withNoProperties(b)
	}
	p, err := packets.ReadPacket(bytes.NewReader(b))
	check(c.t, err)
	return p
}

// withNoProperties turns an MQTT 3 packet into MQTT 5's form.
func withNoProperties(b []byte) []byte {
	_, n := binary.Uvarint(b[1:])
	body, at := b[1+n:], 2
	switch b[0] >> 4 {
	case packets.PUBLISH:
		at += int(binary.BigEndian.Uint16(body)) + 2*min(int(b[0]>>1&3), 1)
	case packets.CONNACK, packets.SUBACK, packets.UNSUBACK:
	default:
		return b
	}
	return raw(b[0], body[:at], []byte{0}, body[at:])
}

func expect[P packets.Packet](c *client) P {
	c.t.Helper()
	var got P
	var ok bool
	if p := c.poll(); p == nil {
		c.t.Fatalf("nothing arrived, want a %T", got)
	} else if got, ok = p.Content.(P); !ok {
		c.t.Fatalf("got %v, want a %T", p, got)
	}
	return got
}

func (c *client) expectNothing() {
	c.t.Helper()
	if p := c.poll(); p != nil {
		c.t.Fatalf("got %v, want nothing", p)
	}
}

// expectAfter requires silence until the last millisecond of a wait, and then a packet.
func expectAfter[P packets.Packet](c *client, wait time.Duration) P {
	c.t.Helper()
	time.Sleep(wait - time.Millisecond)
	c.expectNothing()
	time.Sleep(time.Millisecond)
	return expect[P](c)
}

func (c *client) isClosed() bool {
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.closed
}

func (c *client) expectClosed() {
	c.t.Helper()
	c.expectNothing()
	equal(c.t, "closed", c.isClosed(), true)
}

func (c *client) expectDisconnect(code byte) {
	c.t.Helper()
	equal(c.t, "DISCONNECT code", expect[*packets.Disconnect](c).ReasonCode, code)
	c.expectClosed()
}

type option func(*packets.Connect)

func expiry(seconds uint32) option {
	return func(p *packets.Connect) { p.CleanStart, p.Properties.SessionExpiryInterval = false, &seconds }
}

var persistent = expiry(math.MaxUint32)

func cleanStart(p *packets.Connect) { p.CleanStart = true }

func receiveMax(n uint16) option {
	return func(p *packets.Connect) { p.Properties.ReceiveMaximum = &n }
}

func keepAlive(seconds uint16) option { return func(p *packets.Connect) { p.KeepAlive = seconds } }

func as(username, password string) option {
	return func(p *packets.Connect) {
		p.Username, p.Password, p.UsernameFlag, p.PasswordFlag = username, []byte(password), true, true
	}
}

func leaving(topic string, delay uint32) option {
	return func(p *packets.Connect) {
		p.WillFlag, p.WillTopic, p.WillMessage, p.WillQOS = true, topic, []byte("gone"), 1
		p.WillProperties = &packets.Properties{WillDelayInterval: &delay}
	}
}

// tryConnect returns whatever the CONNACK says.
func (r *rig) tryConnect(id string, options ...option) *client {
	r.t.Helper()
	return r.dial().ask(id, options...).awaitConnack()
}

func (c *client) ask(id string, options ...option) *client {
	request := &packets.Connect{ProtocolName: "MQTT", ProtocolVersion: 5, ClientID: id, CleanStart: true, Properties: &packets.Properties{}}
	for _, o := range options {
		o(request)
	}
	c.send(request)
	return c
}

func (c *client) awaitConnack() *client {
	c.t.Helper()
	c.connack = expect[*packets.Connack](c)
	return c
}

func (r *rig) connect(id string, options ...option) *client {
	r.t.Helper()
	c := r.tryConnect(id, options...)
	equal(r.t, "CONNACK code", c.connack.ReasonCode, 0)
	return c
}

func (r *rig) connectOld(protocol string, level byte, id string, clean bool) *client {
	r.t.Helper()
	c, flags := r.dial(), byte(0)
	if c.old = true; clean {
		flags = 2
	}
	c.write(raw(0x10, field(protocol), []byte{level, flags, 0, 0}, field(id)))
	c.connack = expect[*packets.Connack](c)
	return c
}

func (r *rig) connect311(id string, clean bool) *client { return r.connectOld("MQTT", 4, id, clean) }

func (c *client) nextID() uint16 {
	c.lastID = c.lastID%math.MaxUint16 + 1
	return c.lastID
}

func (c *client) disconnect() {
	c.write(raw(0xe0))
	synctest.Wait()
}

// drop ends the connection without a DISCONNECT.
func (c *client) drop() {
	check(c.t, c.conn.Close())
	synctest.Wait()
}

func (c *client) encodePublish(p *packets.Publish) []byte {
	if p.QoS > 0 && p.PacketID == 0 {
		p.PacketID = c.nextID()
	}
	b := encode(p)
	if !c.old {
		return b
	}
	return raw(b[0], field(p.Topic), u16(p.PacketID)[:2*min(p.QoS, 1)], p.Payload)
}

// exchange publishes and sees the acknowledgements through. It returns the first one's code.
func (c *client) exchange(p *packets.Publish) (code byte) {
	c.t.Helper()
	c.write(c.encodePublish(p))
	switch p.QoS {
	case 0:
		synctest.Wait()
	case 1:
		code = expect[*packets.Puback](c).ReasonCode
	case 2:
		if code = expect[*packets.Pubrec](c).ReasonCode; code == 0 {
			c.answer(packets.PUBREL, p.PacketID)
			equal(c.t, "PUBCOMP code", expect[*packets.Pubcomp](c).ReasonCode, 0)
		}
	}
	return code
}

func (c *client) publish(topic, payload string, qos byte) {
	c.t.Helper()
	equal(c.t, "acknowledgement", c.exchange(&packets.Publish{Topic: topic, Payload: []byte(payload), QoS: qos}), 0)
}

func (c *client) retain(topic, payload string) {
	c.t.Helper()
	equal(c.t, "acknowledgement", c.exchange(&packets.Publish{Topic: topic, Payload: []byte(payload), QoS: 1, Retain: true}), 0)
}

func (c *client) answer(kind byte, id uint16) {
	if kind == packets.PUBREL {
		c.write(raw(kind<<4|2, u16(id)))
	} else {
		c.write(raw(kind<<4, u16(id)))
	}
}

func (c *client) trySubscribe(props *packets.Properties, filters ...packets.SubOptions) []byte {
	c.t.Helper()
	if c.old {
		c.write(raw(0x82, u16(c.nextID()), field(filters[0].Topic), []byte{filters[0].QoS}))
	} else {
		c.send(&packets.Subscribe{PacketID: c.nextID(), Subscriptions: filters, Properties: props})
	}
	return expect[*packets.Suback](c).Reasons
}

func (c *client) subscribe(filter string, qos byte) *client {
	c.t.Helper()
	equal(c.t, "SUBACK code", c.trySubscribe(nil, packets.SubOptions{Topic: filter, QoS: qos})[0], qos)
	return c
}

func (c *client) unsubscribe(filter string) byte {
	c.t.Helper()
	c.send(&packets.Unsubscribe{PacketID: c.nextID(), Topics: []string{filter}})
	return expect[*packets.Unsuback](c).Reasons[0]
}

// drain acknowledges everything that comes, and returns it.
func (c *client) drain() (got []*packets.Publish) {
	c.t.Helper()
	for p := c.poll(); p != nil; p = c.poll() {
		switch p := p.Content.(type) {
		case *packets.Publish:
			if got = append(got, p); p.QoS > 0 {
				c.answer(packets.PUBACK+p.QoS-1, p.PacketID)
			}
		case *packets.Pubrel:
			c.answer(packets.PUBCOMP, p.PacketID)
		default:
			c.t.Fatalf("got %v among the deliveries", p)
		}
	}
	return got
}

func payloads(all []*packets.Publish) (out []string) {
	for _, p := range all {
		out = append(out, string(p.Payload))
	}
	return out
}

// receives requires exactly these payloads, in order, and then silence.
func (c *client) receives(want ...string) []*packets.Publish {
	c.t.Helper()
	got := c.drain()
	if texts := payloads(got); !slices.Equal(texts, want) {
		c.t.Fatalf("got %d events %.20q, want %d events %.20q", len(got), texts[:min(len(texts), 30)], len(want), want[:min(len(want), 30)])
	}
	return got
}

// flood publishes at QoS 1 without waiting for each answer.
func (c *client) flood(topic string, all []string) {
	c.t.Helper()
	for chunk := range slices.Chunk(all, 500) {
		var b []byte
		for _, payload := range chunk {
			b = append(b, c.encodePublish(&packets.Publish{Topic: topic, Payload: []byte(payload), QoS: 1})...)
		}
		c.write(b)
		for range chunk {
			equal(c.t, "PUBACK code", expect[*packets.Puback](c).ReasonCode, 0)
		}
	}
}
