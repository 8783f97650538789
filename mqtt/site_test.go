package mqtt

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"weir/internal/registry"
	"weir/internal/stream"
	"weir/store"
)

// remote is another node, which has joined the rig's as a site.
type remote struct {
	r       *rig
	store   *store.Store
	streams *stream.Service
	stream  store.StreamID
}

type unheeding struct{}

func (unheeding) See(string, *store.Block, store.Pos) {}
func (unheeding) Seen()                               {}
func (unheeding) Save(store.Pos, bool) error          { return nil }

func (r *rig) addSite(name string) *remote {
	t := r.t
	key, err := registry.LoadKey(t.TempDir())
	check(t, err)
	st, err := store.Open(store.Options{Dir: t.TempDir(), Node: key.ID, MaxDisk: store.MinDisk, Log: slog.New(slog.DiscardHandler)})
	check(t, err)
	reg, err := registry.Open(st, key, name)
	check(t, err)
	secret, err := r.registry.Invite(name, registry.Site)
	check(t, err)
	credentials, err := reg.Credentials(r.key.Public, registry.Site, secret)
	check(t, err)
	_, _, err = r.registry.Admit(key.Public, credentials)
	check(t, err)
	streams, err := stream.Open(st, reg, nil)
	check(t, errors.Join(err, streams.Follow(unheeding{})))
	t.Cleanup(func() { check(t, errors.Join(streams.Unfollow(), st.Close())) })
	events, _ := reg.Topology().StreamByName(registry.DefaultTenant, registry.EventsName)
	return &remote{r, st, streams, events.ID}
}

// accept stores a QoS 1 event at the site. A retained one has a version.
func (s *remote) accept(topic, payload string, version uint64) *store.Block {
	e := store.Event{Topic: topic, Payload: []byte(payload), QoS: 1, Retain: version > 0, Version: version}
	from := s.store.Head()
	check(s.r.t, s.store.Submit(store.Write{Entries: []store.Entry{{Destination: store.Destination{Stream: s.stream}, Event: e}}}))
	check(s.r.t, s.store.Apply())
	page, err := s.store.Read(store.Query{From: from})
	check(s.r.t, err)
	return page.Blocks[0]
}

func (r *rig) receive(b *store.Block) {
	check(r.t, errors.Join(r.store.Receive(r.t.Context(), b, nil), r.store.Apply()))
	synctest.Wait()
}

func (s *remote) send(topic, payload string, version uint64) {
	s.r.receive(s.accept(topic, payload, version))
}

// sees requires exactly these deliveries, as topic=payload, in any order.
func (c *client) sees(want ...string) {
	c.t.Helper()
	var got []string
	for _, p := range c.drain() {
		got = append(got, p.Topic+"="+string(p.Payload))
	}
	slices.Sort(got)
	slices.Sort(want)
	equal(c.t, "deliveries", strings.Join(got, " "), strings.Join(want, " "))
}

func TestCommandIsSeenOnlyAtItsSite(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		r.addSite("far")
		var subs []*client
		for _, filter := range []string{"#", "$share/g/a/#", "$replay/start/#"} {
			subs = append(subs, r.connect("").subscribe(filter, 1))
		}
		bySite, pub := r.connect("").subscribe("$site/#", 1), r.connect("pub")
		pub.retain("$site/here/a/b", "1")
		pub.retain("$site/far/a/b", "passing")
		r.connect("doomed", leaving("$site/here/a/will", 0)).drop()
		for _, sub := range append(subs, r.connect("").subscribe("$replay/start/a/#", 1)) {
			sub.sees("a/b=1", "a/will=gone")
		}
		bySite.sees("$site/here/a/b=1", "$site/here/a/will=gone")
		r.connect("").subscribe("#", 1).sees("a/b=1")
		r.connect("").subscribe("$site/far/#", 1).sees()
	})
}

func TestRefusedCommandNamesTheCause(t *testing.T) {
	scenarioWith(t, settings{deny: []string{"secret/#", "$site/+/closed"}}, func(t *testing.T, r *rig) {
		c := r.connect("c", as("app", r.addDevice("app", "$site/#")))
		for _, tc := range []struct {
			topic  string
			code   byte
			reason string
		}{
			{"$site/nowhere/a", 0x90, `no site named "nowhere"`}, {"$site/here", 0x90, "empty"}, {"$site/here/", 0x90, "empty"},
			{"$site/here/$site/here/a", 0x90, "reserved"}, {"$site/here/$SYS/a", 0x90, "reserved"},
			{"$site/here/secret/a", 0x87, "--deny"}, {"$site/here/closed", 0x87, "not permitted"},
		} {
			c.write(c.encodePublish(&packets.Publish{Topic: tc.topic, QoS: 1}))
			if ack := expect[*packets.Puback](c); ack.ReasonCode != tc.code || !strings.Contains(ack.Properties.ReasonString, tc.reason) {
				t.Errorf("%s: got %#x %q, want %#x %q", tc.topic, ack.ReasonCode, ack.Properties.ReasonString, tc.code, tc.reason)
			}
		}
		c.publish("$site/here/a", "granted", 1)

		terse := r.connect("c", as("inner", r.addDevice("inner", "#")), func(p *packets.Connect) { p.Properties.RequestProblemInfo = new(byte(0)) })
		terse.write(terse.encodePublish(&packets.Publish{Topic: "$site/here/a", QoS: 1}))
		ack := expect[*packets.Puback](terse)
		equal(t, "with a grant for the inner topic only", ack.ReasonCode, 0x87)
		equal(t, "a reason that was not wanted", ack.Properties.ReasonString, "")
	})
}

func TestSubscriptionBySiteTellsSitesApart(t *testing.T) {
	scenario(t, func(_ *testing.T, r *rig) {
		one, two := r.addSite("one"), r.addSite("two")
		all, only := r.connect("").subscribe("$site/+/a/#", 1), r.connect("").subscribe("$site/two/a/#", 1)
		shared := r.connect("").subscribe("$share/g/$site/one/a/#", 1)
		both := r.connect("", receiveMax(1)).subscribe("a/#", 1).subscribe("$site/one/#", 1).subscribe("$site/one/a/b", 1)
		one.send("a/b", "1", 20)
		two.send("a/b", "2", 10)
		one.send("a/c", "3", 0)
		all.sees("$site/one/a/b=1", "$site/two/a/b=2", "$site/one/a/c=3")
		only.sees("$site/two/a/b=2")
		shared.sees("$site/one/a/b=1", "$site/one/a/c=3")
		both.sees("a/b=1", "a/b=2", "a/c=3", "$site/one/a/b=1", "$site/one/a/c=3")
		r.connect("").subscribe("$replay/start/$site/two/#", 1).sees("$site/two/a/b=2")
		r.connect("").subscribe("$site/#", 1).sees("$site/one/a/b=1", "$site/two/a/b=2")
		r.connect("").subscribe("a/b", 1).sees("a/b=1")
	})
}

func TestSubscriptionBySiteNeedsEitherGrantAndOpensNothingDenied(t *testing.T) {
	scenarioWith(t, settings{deny: []string{"a/secret"}}, func(t *testing.T, r *rig) {
		inner, full := r.connect("c", as("inner", r.addDevice("inner", "a/#"))), r.connect("c", as("full", r.addDevice("full", "$site/one/#")))
		for c, codes := range map[*client]map[string]byte{
			inner: {"$site/+/a/#": 1, "$site/#": 0x87, "$site/+/a/secret": 0x80, "$site/one": 0x8f, "$site/+/$share/g/a": 0x8f},
			full:  {"$site/one/#": 1, "$site/+/a": 0x87, "a": 0x87},
		} {
			for filter, code := range codes {
				equal(t, filter, c.trySubscribe(nil, packets.SubOptions{Topic: filter, QoS: 1})[0], code)
			}
		}
		one := r.addSite("one")
		one.send("a/secret", "no", 0)
		one.send("a/b", "yes", 0)
		inner.sees("$site/one/a/b=yes")
		full.sees("$site/one/a/b=yes")
	})
}

func TestResendKeepsItsForm(t *testing.T) {
	eachEnding(t, func(_ *testing.T, r *rig, end func()) {
		one, sub := r.addSite("one"), r.connect("sub", persistent).subscribe("a", 1).subscribe("$site/+/a", 1)
		one.send("a", "1", 0)
		expect[*packets.Publish](sub)
		expect[*packets.Publish](sub)
		sub.drop()
		one.send("a", "2", 0)
		end()
		r.connect("sub", persistent).sees("a=1", "$site/one/a=1", "a=2", "$site/one/a=2")
	})
}

func TestValuesMergedWithoutEventsReachASubscriberOnceEach(t *testing.T) {
	eachEnding(t, func(t *testing.T, r *rig, end func()) {
		one := r.addSite("one")
		for i := range 4 {
			one.accept(fmt.Sprint("a/", i), fmt.Sprint(i), uint64(i+1))
		}
		kept, err := one.streams.RetainedIn(func(store.Lane, store.Seq) bool { return true })
		check(t, err)
		for _, k := range kept {
			check(t, r.streams.MergeRetained(k))
		}
		r.connect("pub").retain("a/own", "own")
		sub := r.connect("sub", persistent, receiveMax(1)).subscribe("a/#", 1)
		for range 2 {
			sub.answer(packets.PUBACK, expect[*packets.Publish](sub).PacketID)
		}
		time.Sleep(2 * time.Second)
		end()
		r.connect("sub", persistent).receives("1", "2", "3")
	})
}

func TestLateEventIsMarkedForThoseWhoAskForMetadata(t *testing.T) {
	scenario(t, func(t *testing.T, r *rig) {
		one, sub := r.addSite("one"), r.connect("sub")
		sub.trySubscribe(&packets.Properties{User: []packets.User{{Key: metadataProperty, Value: "true"}}}, packets.SubOptions{Topic: "a"})
		first := one.accept("a", "first", 0)
		check(t, r.store.Skip(t.Context(), store.Gap{Lane: first.Lane, Range: store.Range{End: 1}, Reason: store.GapElsewhere}, nil))
		one.send("a", "second", 0)
		r.receive(first)
		got := sub.receives("second", "first")
		equal(t, "in order", got[0].Properties.User[0].Key, "weir-id")
		equal(t, "late", got[1].Properties.User[0], packets.User{Key: "weir-late", Value: "true"})
	})
}
