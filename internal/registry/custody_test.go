package registry

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"weir/internal/registry/internal/roster"
	"weir/internal/testkit"
	"weir/internal/wire"
)

func entryWith(change func(*roster.Entry)) []byte {
	var e roster.Entry
	e.Add("forged", now())
	change(&e)
	return e.Encode()
}

func plainEntry() []byte { return entryWith(func(*roster.Entry) {}) }

func entryBytes(name string, encoded []byte) []byte {
	return wire.AppendBytes(wire.AppendBytes(nil, DefaultTenant+"/"+name), encoded)
}

func parcel(signer Key, site string, entries ...[]byte) []byte {
	rec := record{kind: kindDevices, key: site, body: slices.Concat(entries...)}
	rec.sign(signer)
	return append([]byte{msgEntries}, rec.signed...)
}

// pry asks for a site's devices in every way, and wants to be told nothing of them.
func (n *testNode) pry(hub *testNode, site string) {
	n.t.Helper()
	x := hub.Exchange(n.key.ID)
	defer x.Close()
	var empty *roster.Book
	everything := wire.AppendBytes(wire.AppendUint(nil, 1), []byte{1})
	for _, message := range [][]byte{
		wire.AppendFixed(wire.AppendBytes([]byte{msgAsk}, site), uint64(0)),
		wire.AppendFixed(wire.AppendBytes([]byte{msgAskAnew}, site), uint64(1)),
		append(wire.AppendBytes([]byte{msgSummary}, site), empty.Summary()...),
		append(wire.AppendBytes([]byte{msgInventory}, site), everything...),
	} {
		must(n.t, x.Hear(message))
	}
	for {
		message, err := x.Next()
		if must(n.t, err); message == nil {
			return
		} else if message[0] != msgDone && message[0] != msgAsk {
			n.t.Fatalf("%s has told %s of the devices of %s, in a message of kind %d", hub.Self().Name, n.Self().Name, site, message[0])
		}
	}
}

// wantShutOut wants n to be able neither to read nor to change a site's devices at hub.
func (n *testNode) wantShutOut(hub *testNode, site string) {
	n.t.Helper()
	n.pry(hub, site)
	x, before := hub.Exchange(n.key.ID), hub.digest()
	defer x.Close()
	if err := x.Hear(parcel(n.key, site, entryBytes("planted", plainEntry()))); !isRefusal(err) || hub.digest() != before {
		n.t.Fatalf("%s sent %s a device of %s: %v", n.Self().Name, hub.Self().Name, site, err)
	}
}

func TestSiteNeitherReadsNorWritesAnothersDevices(t *testing.T) {
	hub := newNode(t, "hub")
	site := hub.add("site", Site)
	hub.add("victim", Site)
	hub.add("removed", Site)
	hub.invite("invited", Site)
	for _, other := range []string{"hub", "victim", "removed", "invited"} {
		hub.enlist(other, "r1")
	}
	must(t, hub.Remove("removed"))
	for _, other := range []string{"hub", "victim", "removed", "invited", "unknown", ""} {
		site.wantShutOut(hub, other)
	}
}

func TestRemovedNodeIsShutOutEvenOnAnOpenConnection(t *testing.T) {
	for _, as := range []Relation{Site, Peer, Twin} {
		hub := newNode(t, "hub")
		stolen := hub.add("stolen", as)
		site := stolen.Self().Site
		stolen.enlist("", "r1", "r2")
		settle(hub, stolen)
		c := connect(hub, stolen)
		c.drain()
		hub.enlist(site, "queued")
		must(t, hub.Remove("stolen"))
		hub.set(site, "r2", func(d *Device) { d.Credentials = []Credential{{ID: "rotated"}} })
		before, digest := hub.Changed(), hub.digest()
		stolen.revoke("", "r1")
		must(t, errors.Join(stolen.AddRole(Role{Name: "all"}), stolen.SetProfile(Profile{Hosts: []string{"elsewhere"}})))
		c.drain()
		wantRefusal(t, c.refused, ErrNotFound, "not a neighbour")
		wantRefusal(t, stolen.tell(hub), ErrNotFound, "not a neighbour")
		stolen.wantDevices(site + "/r2")
		if records := hub.RecordsFor(stolen.key.ID, nil); len(records) > 0 {
			t.Errorf("a removed %v is sent %d records", as, len(records))
		}
		if closed(before) || hub.digest() != digest || stolen.device("", "r2").Credentials[0].ID == "rotated" {
			t.Errorf("a removed %v has changed something, or has been given a credential", as)
		}
		stolen.wantShutOut(hub, site)
	}
}

func TestTakingAFreeNameGivesNoDevices(t *testing.T) {
	for how, free := range map[string]func(hub *testNode){
		"invited": func(hub *testNode) {
			hub.invite("shop", Site)
			hub.enlist("shop", "r1")
		},
		"removed": func(hub *testNode) {
			hub.add("shop", Site)
			hub.enlist("shop", "r1")
			must(hub.t, hub.Remove("shop"))
		},
		"removed further down": func(hub *testNode) {
			region := hub.add("region", Site)
			region.add("shop", Site)
			region.enlist("shop", "r1")
			must(hub.t, region.Remove("shop"))
			settle(hub, region)
		},
	} {
		t.Run(how, func(t *testing.T) {
			hub := newNode(t, "hub")
			thief := hub.add("thief", Site)
			free(hub)
			hub.wantDevices("shop/r1")
			squatter := thief.add("shop#2", Site)
			settle(hub, thief, squatter)
			thief.wantShutOut(hub, "shop")
			wantRefusal(t, hub.AddDevices(nil, deviceAt("shop", "r2")), ErrInvalid, "does not manage")

			// Nor does the end of an invitation hand them over.
			hub.invite("shop", Site)
			if _, err := hub.Invite("shop", Peer); err != nil {
				wantRefusal(t, err, ErrExists, "has devices here")
			}
			settle(hub, thief, squatter)
			must(t, hub.Remove("shop"))
			settle(hub, thief, squatter)
			thief.wantDevices("")
		})
	}
}

func TestWithdrawnInvitationLosesNoRevocation(t *testing.T) {
	cloud := newNode(t, "cloud")
	region := cloud.add("region", Site)
	region.add("shop", Site)
	region.enlist("shop", "kept", "gone")
	must(t, region.Remove("shop"))
	settle(cloud, region)
	cloud.invite("shop", Site)
	cloud.revoke("shop", "gone")
	must(t, cloud.Remove("shop"))
	settle(cloud, region)
	cloud.wantDevices("shop/kept")
	region.wantDevices("shop/kept")
}

func TestHubBetweenCannotConfirmForItsSite(t *testing.T) {
	cloud := newNode(t, "cloud")
	region := cloud.add("region", Site)
	shop := region.add("shop", Site)
	shop.enlist("", "r1")
	settle(cloud, region, shop)
	cloud.revoke("shop", "r1")
	const name = DefaultTenant + "/r1"
	e, err := roster.Decode(cloud.books["shop"].Get(name))
	must(t, err)
	e.Confirm(name, region.key.Private)
	x := cloud.Exchange(region.key.ID)
	must(t, x.Hear(parcel(region.key, "shop", entryBytes("r1", e.Encode()))))
	posed := strings.Replace(string(e.Encode()), string(region.key.Public), string(shop.key.Public), 1)
	wantBroken(t, x.Hear(parcel(region.key, "shop", entryBytes("r1", []byte(posed)))), "wrong signature")
	cloud.wantReceipts("shop", "r1", "applied [], pending [shop]")
}

func wantBroken(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || isRefusal(err) || !strings.Contains(err.Error(), "about devices") || !strings.Contains(err.Error(), text) {
		t.Fatalf("got error %v, want one that ends the connection and says %q", err, text)
	}
}

func TestMalformedMessageEndsTheExchangeAndChangesNothing(t *testing.T) {
	hub := newNode(t, "hub")
	site := hub.add("site", Site)
	hub.enlist("site", "r1")
	good, about := entryBytes("good", plainEntry()), func(kind byte, body ...byte) []byte { return append(wire.AppendBytes([]byte{kind}, "site"), body...) }
	for name, c := range map[string]struct {
		message []byte
		reason  string
	}{
		"empty":             {nil, "malformed"},
		"short request":     {about(msgAsk, 1, 2), "malformed"},
		"short done":        {[]byte{msgDone, 9}, "malformed"},
		"no buckets":        {about(msgSummary, 0), "malformed"},
		"too many buckets":  {about(msgSummary, 0xff, 0xff, 0x7f), "malformed"},
		"short inventory":   {about(msgInventory, 1, 1, 1, 7), "malformed"},
		"nameless":          {[]byte{msgInventory, 9}, "malformed"},
		"no record":         {[]byte{msgEntries, 1}, "malformed"},
		"another's signing": {parcel(seededKey("other"), "site", good), "has not signed"},
		"short entry":       {parcel(site.key, "site", good, entryBytes("bad", plainEntry()[:5])), `device "bad"`},
		"empty entry":       {parcel(site.key, "site", good, entryBytes("bad", nil)), "malformed"},
		"oversized":         {parcel(site.key, "site", slices.Repeat(good, maxParcelBytes/len(good)+1)), "the limit is"},
	} {
		t.Run(name, func(t *testing.T) {
			x := hub.Exchange(site.key.ID)
			defer x.Close()
			must(t, x.Hear(about(msgAsk, 0, 0, 0, 0, 0, 0, 0, 1)))
			err := x.Hear(c.message)
			for message := []byte{}; err == nil && message != nil; {
				message, err = x.Next()
			}
			wantBroken(t, err, c.reason)
			hub.wantDevices("site/r1")
		})
	}
}

func TestQuestionsThatWaitAreBounded(t *testing.T) {
	hub := newNode(t, "hub")
	x := hub.Exchange(hub.add("site", Site).key.ID)
	question := append([]byte{msgAsk}, make([]byte, 1<<20)...)
	for range maxWaitingBytes>>20 - 1 {
		must(t, x.Hear(question))
	}
	must(t, x.Hear([]byte{200, 1, 2, 3})) // from a later release
	wantBroken(t, x.Hear(question), "too much")
}

func TestUnacceptableDeviceIsRefusedByItself(t *testing.T) {
	hub := newNode(t, "hub")
	site := hub.add("site", Site)
	filter := entryWith(func(e *roster.Entry) { e.Device.SetField(0, encodeList([]string{"a/#/b"}), false) })
	err := hub.Exchange(site.key.ID).Hear(parcel(site.key, "site",
		entryBytes("filter", filter), entryBytes("\x1b[2J", plainEntry()), entryBytes("good", plainEntry())))
	wantRefusal(t, err, ErrInvalid, "2 records were refused")
	hub.wantDevices("site/good")
}

func TestStolenSiteCannotSpoilANameForItsReplacement(t *testing.T) {
	hub := newNode(t, "hub")
	stolen := hub.add("site", Site)
	withFloor := func(floor uint64) []byte {
		return parcel(stolen.key, "site", entryBytes("r1", append(wire.AppendUint([]byte{0}, floor), 0)))
	}
	x := hub.Exchange(stolen.key.ID)
	wantRefusal(t, x.Hear(withFloor(1<<64-1)), ErrInvalid, "impossible version")
	must(t, x.Hear(withFloor(reachable(0))))
	next := hub.add("site#2", Site)
	hub.enlist("site", "r1")
	settle(hub, next)
	next.wantDevices("site/r1")
}

// boundedStorage has a budget for state.
type boundedStorage struct {
	memory
	bytes int64
}

func (s boundedStorage) StateRoom() int64 {
	room := s.bytes
	for key, value := range s.memory {
		room -= changeBytes(key, value)
	}
	return room
}

func TestOneSiteCannotUseUpItsHubsRoom(t *testing.T) {
	if testkit.RanCapped(t, 40) {
		return
	}
	hub := openNode(t, boundedStorage{memory{}, 200_000}, seededKey("hub"), "hub")
	greedy, modest := hub.add("greedy", Site), hub.add("modest", Site)
	greedy.enlist("", numbered("r", 3000)...)
	wantRefusal(t, trade(hub, greedy).refused, ErrNoRoom, `no room for more devices of "greedy"`)
	modest.enlist("", numbered("r", 100)...)
	must(t, trade(hub, modest).refused)
}
