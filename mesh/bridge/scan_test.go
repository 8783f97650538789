package bridge

import (
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/auth"
	"weir/internal/registry"
	"weir/internal/stream"
	"weir/internal/testkit"
	"weir/store"
)

// unconnected returns a bridge out to MQTT on a real store. Its service is not started, so it never dials.
func unconnected(t *testing.T) *bridge {
	key, err := registry.LoadKey(t.TempDir())
	testkit.NoError(t, err)
	o := Options{Key: key, Log: slog.New(slog.DiscardHandler)}
	o.Store, err = store.Open(store.Options{Dir: t.TempDir(), Node: key.ID, MaxDisk: store.MinDisk, Log: o.Log})
	testkit.NoError(t, err)
	o.Registry, err = registry.Open(o.Store, key, "here")
	testkit.NoError(t, err)
	o.Directory, err = auth.NewDirectory(o.Registry, auth.Options{Key: key})
	testkit.NoError(t, err)
	o.Streams, err = stream.Open(o.Store, o.Registry, o.Log)
	testkit.NoError(t, err)
	s, err := Open(o)
	testkit.NoError(t, err)
	t.Cleanup(func() { testkit.NoError(t, errors.Join(s.Close(), o.Store.Close())) })
	_, err = s.Add(Definition{Name: "b", URL: "mqtt://127.0.0.1", Out: []string{"#"}}, Start{})
	testkit.NoError(t, err)
	return s.all()[0]
}

func TestWhatTheBrokerHasAcceptedIsSavedWithinAFifthOfASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := unconnected(t)
		st, q := b.opts.Store, queue{bridge: b}
		savedAfter := func(d time.Duration) store.Pos {
			time.Sleep(d)
			synctest.Wait()
			testkit.NoError(t, st.Apply())
			records, err := loadTable[outRecord](st, outTable)
			testkit.NoError(t, err)
			return records[b.Name].Cursor
		}
		for sent := range store.Pos(3) {
			entry := store.Entry{Destination: store.Destination{Stream: registry.EventsID}, Event: store.Event{Topic: "a"}}
			testkit.NoError(t, errors.Join(st.Submit(store.Write{Entries: []store.Entry{entry}}), st.Apply()))
			synctest.Wait()
			_, err := q.fill()
			q.parcels[0].stage = done
			testkit.NoError(t, errors.Join(err, q.settle(t.Context())))
			testkit.Equal(t, "the cursor just before", savedAfter(199*time.Millisecond), sent)
			testkit.Equal(t, "the cursor", savedAfter(time.Millisecond), sent+1)
		}
	})
}
