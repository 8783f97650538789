package jet

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"

	"weir/internal/natstest"
	"weir/internal/topic"
	"weir/store"
)

// awkwardTopics returns valid topics made of what NATS or the escaping treats specially. The seed is fixed.
func awkwardTopics(n int) (topics []string) {
	pieces := []string{"/", "/", "/", ".", "*", ">", " ", "\t", "\r\n", "\x7f", "%", "%%", "%2E", "%2e", "2", "E", "a", "_", "é", "\u00a0", "\u2028", "\ufffd", "$", "Nats-", strings.Repeat("long.", 150)}
	random := rand.New(rand.NewPCG(1, 2))
	for range n {
		var b strings.Builder
		for range 1 + random.IntN(10) {
			b.WriteString(pieces[random.IntN(len(pieces))])
		}
		topics = append(topics, b.String())
	}
	return topics
}

func TestSubjectsAreWrittenAsDocumented(t *testing.T) {
	for name, want := range map[string]string{
		"plant/line-1/temp": "plant.line-1.temp", "fw/v1.2": "fw.v1%2E2", "hall 2/*": "hall%202.%2A",
		"/a//b": "%.a.%.b", "tank/50%": "tank.50%25", "küche/°C": "küche.°C",
	} {
		same(t, name, Subject(name), want)
	}
	same(t, "a stream", StreamName("acme_eu", "raw_data"), "weir_acme%5Feu_raw_data")
}

// checkSubject reports whether the subject is a hash.
func checkSubject(t *testing.T, name string) (hashed bool) {
	t.Helper()
	subject := Subject(name)
	if !server.IsValidPublishSubject(subject) || len(subject) > 2048 {
		t.Fatalf("%q gives %q, which cannot be published to", name, subject)
	}
	back, err := Topic(subject)
	if hashed = strings.HasSuffix(subject, hashOf(name)); hashed && err == nil {
		t.Fatalf("the hash %q reads as %q", subject, back)
	} else if !hashed && (back != name || strings.Count(subject, ".") != strings.Count(name, "/")) {
		t.Fatalf("%q gives %q and then %q, %v", name, subject, back, err)
	}
	return hashed
}

func TestEveryTopicHasItsOwnSubjectAndComesBack(t *testing.T) {
	owners, hashes := map[string]string{}, 0
	for _, name := range awkwardTopics(20_000) {
		if checkSubject(t, name) {
			hashes++
		}
		subject := Subject(name)
		if other, taken := owners[subject]; taken && other != name {
			t.Fatalf("%q and %q share %q", name, other, subject)
		}
		owners[subject] = name
	}
	if hashes == 0 {
		t.Fatal("no topic was long enough for a hash")
	}
}

func TestStreamsNeverShareAName(t *testing.T) {
	names, owners := append(awkwardTopics(150), "", "a", "a_", "_a", "a_a", "a%5F"), map[string][2]string{}
	for _, tenant := range names {
		for _, stream := range names {
			name, pair := StreamName(tenant, stream), [2]string{tenant, stream}
			if other, taken := owners[name]; taken && other != pair || len(name) > maxStreamNameBytes || strings.ContainsAny(name, " \t\r\n.*>/") {
				t.Fatalf("%q gives %q", pair, name)
			}
			owners[name] = pair
		}
	}
}

func TestAwkwardTopicsSurviveARealServer(t *testing.T) {
	_, h := single(t, natstest.Options{})
	var events []store.Event
	for _, name := range awkwardTopics(2000) {
		events = append(events, store.Event{Topic: name})
	}
	h.export().publish(upward, events...)
	h.awaitExported(h.own(upward), store.Seq(len(events)))
	all := h.consume()
	same(t, "messages", len(all), len(events))
	for i, raw := range all {
		m, err := Decode(raw.Subject, raw.Header)
		check(t, err)
		same(t, "topic", m.Topic, events[i].Topic)
	}
}

func FuzzSubject(f *testing.F) {
	for _, seed := range append(awkwardTopics(20), "a.%.b", "a.%zz", "%%00", "a.%23", "a..b") {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if topic.CheckName(text) == nil {
			checkSubject(t, text)
		}
		if name, err := Topic(text); err == nil {
			check(t, topic.CheckName(name))
		}
		name, err := Name(Token(text))
		check(t, err)
		same(t, "the token's name", name, text)
	})
}

func TestASubjectIsWholeUpTo2048Bytes(t *testing.T) {
	for size, hashed := range map[int]bool{2048: false, 2049: true, 8192: true} {
		name := "first/" + strings.Repeat("x", size-len("first/"))
		same(t, "it ends in a hash", checkSubject(t, name), hashed)
		same(t, "it keeps its first level before that", strings.HasPrefix(Subject(name), "first.%%"), hashed)
	}
}
