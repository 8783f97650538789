package mqtt

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"weir/internal/auth"
	"weir/internal/registry"
	"weir/internal/storetest"
	"weir/internal/stream"
	"weir/internal/stream/group"
	"weir/internal/testkit"
	"weir/store"
)

// The tests run on a real store, inside a synctest bubble: time is exact, and
// synctest.Wait proves that nothing more is coming.

func TestMain(m *testing.M) { storetest.Main(m) }

var check = testkit.NoError

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	testkit.Equal(t, what, got, want)
}

// rig is a broker on its own store.
type rig struct {
	*Broker
	t         testing.TB
	dir       string
	key       registry.Key
	settings  settings
	registry  *registry.Registry
	directory *auth.Directory
	logged    lockedBuffer
	stop      func()
}

type settings struct {
	Options
	maxAge    time.Duration
	deny      []string
	authority *auth.Authority
}

type lockedBuffer struct {
	sync.Mutex
	bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.Buffer.Write(p)
}

func scenario(t *testing.T, play func(*testing.T, *rig)) { scenarioWith(t, settings{}, play) }

func scenarioWith(t *testing.T, s settings, play func(*testing.T, *rig)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC))) // a date that the store believes
		key, err := registry.LoadKey(t.TempDir())
		check(t, err)
		r := &rig{t: t, dir: t.TempDir(), key: key, settings: s}
		r.start()
		defer func() { r.stop() }()
		play(t, r)
	})
}

func (r *rig) start() {
	t, opts := r.t, r.settings.Options
	opts.Log, opts.Version = slog.New(slog.NewTextHandler(&r.logged, nil)), "test"
	st, err := store.Open(store.Options{Dir: r.dir, Node: r.key.ID, MaxDisk: store.MinDisk, MaxAge: r.settings.maxAge, Log: opts.Log})
	check(t, err)
	reg, err := registry.Open(st, r.key, "here")
	check(t, err)
	r.registry = reg
	r.directory, err = auth.NewDirectory(reg, auth.Options{Key: r.key, Authority: r.settings.authority, Deny: r.settings.deny, Log: opts.Log})
	check(t, err)
	opts.Store, opts.Directory = st, r.directory
	opts.Streams, err = stream.Open(st, reg, opts.Log)
	check(t, err)
	opts.Groups, err = group.Open(st, reg, opts.Streams, opts.Log)
	check(t, err)
	b, err := New(opts)
	check(t, err)
	check(t, st.StartRetention())
	r.Broker, r.stop = b, func() {
		check(t, errors.Join(b.Close(), opts.Groups.Close(), st.Close()))
	}
}

func (r *rig) restart() {
	r.stop()
	r.start()
}

// crash goes on from the files as they are at this instant, which is what kill -9 leaves.
func (r *rig) crash() {
	synctest.Wait()
	image := r.t.TempDir()
	check(r.t, os.CopyFS(image, os.DirFS(r.dir)))
	r.stop()
	check(r.t, os.RemoveAll(r.dir))
	r.dir = image
	r.start()
}

// eachEnding plays a scenario with a clean restart, and again with a crash.
func eachEnding(t *testing.T, play func(t *testing.T, r *rig, end func())) {
	t.Parallel()
	t.Run("restart", func(t *testing.T) { scenario(t, func(t *testing.T, r *rig) { play(t, r, r.restart) }) })
	t.Run("crash", func(t *testing.T) { scenario(t, func(t *testing.T, r *rig) { play(t, r, r.crash) }) })
}

func (r *rig) wantLog(fragment string) {
	r.t.Helper()
	synctest.Wait()
	r.logged.Lock()
	defer r.logged.Unlock()
	if !strings.Contains(r.logged.String(), fragment) {
		r.t.Fatalf("the log lacks %q:\n%s", fragment, r.logged.String())
	}
}

// publish sends events at QoS 1 from a client of its own.
func (r *rig) publish(topic string, payloads ...string) {
	r.t.Helper()
	c := r.connect("")
	for _, payload := range payloads {
		c.publish(topic, payload, 1)
	}
	c.disconnect()
}

func numbers(n int) []string {
	out := make([]string, n)
	for i := range out {
		out[i] = fmt.Sprint(i)
	}
	return out
}
