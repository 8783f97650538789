package mqtt

import (
	"bytes"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"weir/internal/auth"
	"weir/internal/stream"
	"weir/internal/stream/group"
	"weir/internal/topic"
	"weir/internal/wire"
	"weir/internal/wire/wiretest"
	"weir/store"
)

func FuzzAddressLosesNothingOfItsText(f *testing.F) {
	for _, seed := range []string{"a/+", "$share/s/$site/+/a/#", "$replay/1h/a", "$group/jobs", "$site/#", "$SYS/#"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		a, err := parseAddress(text)
		if err != nil {
			return
		}
		rebuilt := a.fullFilter()
		switch {
		case a.groupName != "":
			rebuilt = "$group/" + a.groupName
		case topic.CheckFilter(a.filter) != nil:
			t.Errorf("%q has the filter %q", text, a.filter)
		case a.shareName != "":
			rebuilt = "$share/" + a.shareName + "/" + rebuilt
		case a.replayFrom != "":
			rebuilt = "$replay/" + a.replayFrom + "/" + rebuilt
		}
		if rebuilt != text && rebuilt != strings.TrimSuffix(text, "$site/#")+"$site/+/#" {
			t.Errorf("%q was read as %q", text, rebuilt)
		}
	})
}

func FuzzExtensionIsWithinItsBounds(f *testing.F) {
	f.Add([]byte(" 90s\n"))
	f.Add([]byte("6d24h"))
	f.Fuzz(func(t *testing.T, payload []byte) {
		if wait, err := parseExtension(payload); wait < 0 || wait > group.MaxWait || err == nil && wait == 0 && strings.TrimSpace(string(payload)) != "" {
			t.Errorf("%q extends by %v", payload, wait)
		}
	})
}

func FuzzStoredWill(f *testing.F) {
	wiretest.Format[*will]{
		Encode: func(w *will) []byte { return w.change(1).Value },
		Decode: func(record []byte) (*will, error) {
			w, owner, _, err := parseWill("", record)
			w.who = &auth.Identity{Tenant: owner.tenant, Name: owner.device}
			return w, err
		},
		Equal: func(a, b *will) bool {
			return a.who.Tenant == b.who.Tenant && a.who.Name == b.who.Name && a.delay == b.delay && reflect.DeepEqual(a.event, b.event)
		},
	}.Fuzz(f, &will{
		who: &auth.Identity{Tenant: "acme", Name: "r1"}, delay: time.Minute,
		event: store.Event{Client: "c", Topic: "a/b", Properties: []byte{1, 1}, Payload: []byte("gone"), QoS: 2, Retain: true},
	})
}

// subscribedSession has what a progress record may name: an ordinary subscription and a replay.
func subscribedSession() (*loader, *session) {
	l := &loader{Broker: &Broker{flights: new(stream.Allowance)}}
	l.router.init(l.Broker)
	s := newSession(l.Broker, sessionKey{}, nil, true)
	for _, text := range []string{"a/#", "$replay/1h/b"} {
		sub := &subscription{session: s}
		if sub.address, _ = parseAddress(text); sub.replayFrom != "" {
			sub.replay = new(replay)
		}
		s.subscriptions.add(sub)
	}
	return l, s
}

func FuzzStoredProgress(f *testing.F) {
	encode := func(s *session) []byte {
		s.staleness = moved
		return s.capture(nil)[0].Value
	}
	_, busy := subscribedSession()
	ordinary, replaying := busy.subscriptions.byText["a/#"], busy.subscriptions.replays[0]
	busy.lost, busy.snapshots = 3, []*snapshot{{via: ordinary, next: 2, at: 9}}
	busy.feeds[sited].add(70, true)
	replaying.replay.backlog.AddHistory(5, 50)
	busy.window.launch(flight{pos: 4, qos: 2, released: true, via: replaying})
	busy.window.launch(flight{pos: 1, qos: 1, retain: true, form: sited, via: ordinary, retainedTopic: "a/b"})
	wiretest.Format[*session]{
		Encode: encode,
		Decode: func(record []byte) (*session, error) {
			l, s := subscribedSession()
			r := wire.NewReader(record)
			return s, errors.Join(l.progress(s, "", r), r.End())
		},
		Equal: func(a, b *session) bool { return bytes.Equal(encode(a), encode(b)) },
	}.Fuzz(f, busy)
}
