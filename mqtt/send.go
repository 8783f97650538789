package mqtt

import (
	"fmt"
	"strings"
	"time"

	"weir/internal/stream"
	"weir/internal/stream/group"
	"weir/mqtt/internal/packet"
)

// metadataBytes is usually enough for the properties that the node adds.
const metadataBytes = 256

// terms is how an event is to be delivered.
type terms struct {
	qos              byte
	form             form
	retain, metadata bool
	ids              []uint32
}

func termsOf(sub *subscription, m stream.Message) (t terms) {
	t.include(sub, m)
	return t
}

func (t *terms) include(sub *subscription, m stream.Message) {
	t.qos, t.form = max(t.qos, min(m.QoS, sub.options.QoS())), sub.form()
	t.retain = t.retain || m.Retain && sub.options&packet.RetainAsPublished != 0
	if t.metadata = t.metadata || sub.metadata; sub.id != 0 {
		t.ids = append(t.ids, sub.id)
	}
}

// send puts an event in the round, unless it has expired or cannot go to this
// client. f says where it came from.
func (d *delivery) send(m stream.Message, t terms, f flight) verdict {
	if d.out.full() {
		return blocked
	}
	if t.qos > 0 && (!d.s.window.hasRoom(t.qos, &d.peer) || !d.takeFlightRoom(&f)) {
		d.sender.waitsForRoom = true
		return blocked
	}
	f.pos, f.qos, f.retain, f.form = m.Pos, t.qos, t.retain, t.form
	p, live := d.compose(m, t)
	permitted := d.s.mayReceive(m, t.form)
	if !permitted && f.shared() {
		f.via.share.giveBack(f.pos) // the right has gone since it was dealt
		return taken
	} else if !live || !permitted || !d.fits(&p) {
		f.settle()
		d.s.pace.done++
		return taken
	}
	if t.qos == 0 {
		f.settle()
		d.s.pace.done++
	} else {
		p.ID = d.s.window.launch(f)
		d.s.touch(moved)
	}
	d.putPublish(&p, &f)
	return taken
}

// putAgain repeats a flight's PUBLISH. Its delivery has begun, so it goes even if it has expired since,
// but not if the client has lost the right to it.
func (d *delivery) putAgain(m stream.Message, f *flight) bool {
	var t terms
	if f.via != nil {
		t = termsOf(f.via, m)
	} else {
		t, _ = d.ordinaryTerms(m, f.form)
	}
	t.qos, t.retain, t.form = f.qos, f.retain, f.form
	p, _ := d.compose(m, t)
	if p.ID, p.Dup = f.id, true; !d.s.mayReceive(m, f.form) || !d.fits(&p) {
		return false
	}
	d.putPublish(&p, f)
	return true
}

func (d *delivery) compose(m stream.Message, t terms) (p packet.Publish, live bool) {
	p.Message = packet.Message{Topic: m.Topic, Payload: m.Payload, Properties: m.Properties, Expires: m.Expires, QoS: t.qos, Retain: t.retain}
	if p.SubscriptionIDs, live = t.ids, true; m.Expires {
		p.Expiry, live = d.broker.streams.Remaining(m)
	}
	if t.form == sited {
		p.Topic = stream.WithSite(d.broker.streams.Site(m.Lane), m.Topic)
	}
	if t.metadata {
		p.Properties = d.withMetadata(m, nil)
	}
	return p, live
}

// withMetadata puts ours first, where a publisher cannot put a forgery before them.
// Those that only some events have precede weir-id, which tells them from forgeries too.
func (d *delivery) withMetadata(m stream.Message, fromGroup *group.Delivery) []byte {
	props := make([]byte, 0, metadataBytes+len(m.Properties))
	if m.Late {
		props = packet.AppendUserProperty(props, "weir-late", "true")
	}
	if fromGroup != nil {
		props = appendDelivery(props, fromGroup)
	}
	props = packet.AppendUserProperty(props, "weir-id", m.Lane.ID(m.Seq).String())
	props = packet.AppendUserProperty(props, "weir-site", d.broker.streams.Site(m.Lane))
	props = packet.AppendUserProperty(props, "weir-device", m.Device)
	props = packet.AppendUserProperty(props, "weir-time", time.UnixMilli(m.UnixMilli).UTC().Format(stream.TimeLayout))
	return append(props, m.Properties...)
}

// fits counts and logs a packet that is larger than the client takes. It stays in the log.
func (d *delivery) fits(p *packet.Publish) bool {
	size := p.Size(d.peer.version)
	if size > d.peer.maxPacketBytes {
		d.broker.counters.tooLarge.Add(1)
		d.tenant.dropped.Add(1)
		d.warn("passed over an event", fmt.Errorf("%d bytes on %.200q are over the client's limit of %d", size, p.Topic, d.peer.maxPacketBytes))
	}
	return size <= d.peer.maxPacketBytes
}

func (d *delivery) putPublish(p *packet.Publish, f *flight) {
	if d.peer.maxAliases > 0 {
		d.abbreviate(p)
	}
	d.out.add(p, d.peer.version)
	if d.sent++; p.QoS == 2 {
		d.mustSave(f)
	}
}

// abbreviate gives aliases to the first topics that a connection carries.
func (d *delivery) abbreviate(p *packet.Publish) {
	// An alias takes three bytes, and may lengthen two lengths.
	const aliasBytes = 5
	aliases := d.sender.aliases
	if p.Size(packet.V5)+aliasBytes > d.peer.maxPacketBytes {
		return
	} else if alias := aliases[p.Topic]; alias != 0 {
		p.Topic, p.TopicAlias = "", alias
	} else if len(aliases) < d.peer.maxAliases {
		if p.TopicAlias = uint16(len(aliases) + 1); aliases == nil {
			d.sender.aliases = map[string]uint16{}
		}
		d.sender.aliases[strings.Clone(p.Topic)] = p.TopicAlias
	}
}
