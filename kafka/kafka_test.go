package kafka

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"weir/internal/auth"
	"weir/internal/registry"
	"weir/internal/stream"
	"weir/internal/stream/group"
	"weir/internal/testkit"
	"weir/kafka/internal/record"
	"weir/store"
)

var check = testkit.NoError

func newServer(t testing.TB) *Server {
	o := Options{Log: slog.New(slog.DiscardHandler), MaxRecordBytes: 1 << 20}
	key, err := registry.LoadKey(t.TempDir())
	check(t, err)
	o.Store, err = store.Open(store.Options{Dir: t.TempDir(), Node: key.ID, MaxDisk: 4 * store.MinDisk, MaxAge: 24 * time.Hour, Log: o.Log})
	check(t, err)
	o.Registry, err = registry.Open(o.Store, key, "here")
	check(t, err)
	o.Directory, err = auth.NewDirectory(o.Registry, auth.Options{Key: key})
	check(t, err)
	o.Streams, err = stream.Open(o.Store, o.Registry, o.Log)
	check(t, err)
	o.Groups, err = group.Open(o.Store, o.Registry, o.Streams, o.Log)
	check(t, err)
	s, err := Open(o)
	check(t, err)
	t.Cleanup(func() { check(t, errors.Join(s.Close(), o.Groups.Close(), o.Store.Close())) })
	return s
}

// script is a client that says its piece and hangs up.
type script struct {
	says  *bytes.Reader
	hears bytes.Buffer
}

func (s *script) Read(p []byte) (int, error)     { return s.says.Read(p) }
func (s *script) Write(p []byte) (int, error)    { return s.hears.Write(p) }
func (*script) Close() error                     { return nil }
func (*script) LocalAddr() net.Addr              { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 9092} }
func (s *script) RemoteAddr() net.Addr           { return s.LocalAddr() }
func (*script) SetDeadline(time.Time) error      { return nil }
func (*script) SetReadDeadline(time.Time) error  { return nil }
func (*script) SetWriteDeadline(time.Time) error { return nil }

func (s *Server) converse(ctx context.Context, input []byte, guest *auth.Identity) []byte {
	client := &script{says: bytes.NewReader(input)}
	c := newConn(s, &Listener{Guest: guest}, client)
	s.door.enter(c, client.RemoteAddr().String())
	defer s.door.leave(c)
	defer context.AfterFunc(ctx, func() { c.cancel(io.EOF) })()
	c.serve()
	return client.hears.Bytes()
}

func encode(r kmsg.Request) []byte { return kmsg.NewRequestFormatter().AppendRequest(nil, r, 7) }

// samples has every version of every API that is offered, filled in where that takes a request further.
func samples() (all []kmsg.Request) {
	var batch record.Writer
	batch.Add(0, new(record.Rendered))
	records := batch.Finish(1)
	for _, key := range slices.Sorted(maps.Keys(versions)) {
		for version := versions[key].least; version <= versions[key].most; version++ {
			request := key.Request()
			switch r := request.(type) {
			case *kmsg.ProduceRequest:
				r.Acks, r.Topics = -1, []kmsg.ProduceRequestTopic{{Topic: "events", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}}}
			case *kmsg.FetchRequest:
				r.Topics = []kmsg.FetchRequestTopic{{Topic: "events", Partitions: []kmsg.FetchRequestTopicPartition{{PartitionMaxBytes: 1000}}}}
			case *kmsg.ListOffsetsRequest:
				r.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: "events", Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Timestamp: 1}}}}
			case *kmsg.JoinGroupRequest:
				r.Group, r.ProtocolType, r.SessionTimeoutMillis, r.Protocols = "g", "consumer", 1000, []kmsg.JoinGroupRequestProtocol{{Name: "range", Metadata: []byte("\x00\x00\x00\x00\x00\x01\x00\x06events")}}
			case *kmsg.OffsetCommitRequest:
				r.Group, r.Topics = "h", []kmsg.OffsetCommitRequestTopic{{Topic: "events", Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: 1}}}}
			case *kmsg.OffsetFetchRequest:
				r.Group = "h"
			case *kmsg.DescribeGroupsRequest:
				r.Groups = []string{"g"}
			case *kmsg.CreateTopicsRequest:
				r.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: "t", NumPartitions: 1, ReplicationFactor: 1, Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms", Value: new("1")}}}}
			case *kmsg.DescribeConfigsRequest:
				r.Resources = []kmsg.DescribeConfigsRequestResource{{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "events"}}
			case *kmsg.SASLHandshakeRequest:
				r.Mechanism = plainMechanism
			}
			request.SetVersion(version)
			all = append(all, request)
		}
	}
	return all
}

func TestEveryVersionThatIsOfferedGetsAnAnswerOfThatVersion(t *testing.T) {
	s := newServer(t)
	for _, request := range samples() {
		name, answer := kmsg.NameForKey(request.Key()), s.converse(t.Context(), encode(request), s.opts.Directory.Anonymous())
		skip, response := 8, request.ResponseKind()
		if response.IsFlexible() && request.Key() != int16(kmsg.ApiVersions) {
			skip++
		}
		if len(answer) < skip || response.ReadFrom(answer[skip:]) != nil || !bytes.Equal(response.AppendTo(nil), answer[skip:]) {
			t.Errorf("version %d of %s: got %q", request.GetVersion(), name, answer)
		}
	}
}

func TestStrangerIsAnsweredNothingButVersionsAndMechanisms(t *testing.T) {
	s := newServer(t)
	for _, request := range samples() {
		key := kmsg.Key(request.Key())
		if answered := len(s.converse(t.Context(), encode(request), nil)) > 0; answered != (key == kmsg.ApiVersions || key == kmsg.SASLHandshake) {
			t.Errorf("version %d of %s: answered is %v", request.GetVersion(), key.Name(), answered)
		}
	}
}

// dial returns a guest's end of a connection that buffers nothing, so a write returns once the node has read it.
func (s *Server) dial(t *testing.T) net.Conn {
	ours, theirs := net.Pipe()
	check(t, ours.SetDeadline(time.Now().Add(maxWait/2)))
	s.take(&Listener{Guest: s.opts.Directory.Anonymous()}, theirs)
	t.Cleanup(func() { check(t, ours.Close()) })
	return ours
}

func (s *Server) take(l *Listener, raw net.Conn) {
	c := newConn(s, l, raw)
	s.door.enter(c, "127.0.0.1:1")
	go func() {
		defer s.door.leave(c)
		c.serve()
	}()
}

func TestHugeRequestThatArrivesSlowlyHoldsUpNoOrdinaryOne(t *testing.T) {
	s := newServer(t)
	// The node reads past its first buffer only once it has memory for the whole request.
	_, err := s.dial(t).Write(append(binary.BigEndian.AppendUint32(nil, hugeRequestBytes+1), make([]byte, 2*freeRequestBytes)...))
	check(t, err)
	_, err = s.dial(t).Write(encode(&kmsg.ProduceRequest{Version: 8, Acks: -1, Topics: []kmsg.ProduceRequestTopic{
		{Topic: "events", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: make([]byte, 2*freeRequestBytes)}}},
	}}))
	check(t, err)
}

func TestProducerIsNotReadWhileManyPartitionsAreUnanswered(t *testing.T) {
	s := newServer(t)
	client, narrow, wide := s.dial(t), produce(0), produce(0)
	wide.Topics = append(wide.Topics, kmsg.ProduceRequestTopic{Topic: "absent", Partitions: make([]kmsg.ProduceRequestTopicPartition, maxUnansweredParts)})
	for _, r := range []kmsg.Request{wide, narrow} {
		_, err := client.Write(encode(r))
		check(t, err)
	}
	for want := range uint64(2) {
		var size uint32
		check(t, binary.Read(client, binary.BigEndian, &size))
		if got := s.counters.produced.Load(); got != want+1 {
			t.Fatalf("%d records are stored as answer %d begins", got, want+1)
		}
		_, err := io.CopyN(io.Discard, client, int64(size))
		check(t, err)
	}
}

func TestFetchKeepsNothingForTopicsWithoutPartitions(t *testing.T) {
	s := newServer(t)
	request := &kmsg.FetchRequest{Version: 11, Topics: slices.Repeat([]kmsg.FetchRequestTopic{{Topic: "events"}}, 1000)}
	response := kmsg.FetchResponse{Version: 11}
	check(t, response.ReadFrom(s.converse(t.Context(), encode(request), s.opts.Directory.Anonymous())[8:]))
	if len(response.Topics) > 0 {
		t.Fatalf("the response has %d topics", len(response.Topics))
	}
}

func TestTopicTakesARetentionUpToTheNodes(t *testing.T) {
	s := newServer(t)
	for millis, want := range map[string]error{"86400000": nil, "86400001": kerr.InvalidConfig, "9223372036854775807": kerr.InvalidConfig, "-1": kerr.InvalidConfig} {
		topic := kmsg.CreateTopicsRequestTopic{Topic: "t" + millis, NumPartitions: 1, ReplicationFactor: 1, Configs: []kmsg.CreateTopicsRequestTopicConfig{{Name: "retention.ms", Value: &millis}}}
		var response kmsg.CreateTopicsResponse
		check(t, response.ReadFrom(s.converse(t.Context(), encode(&kmsg.CreateTopicsRequest{Topics: []kmsg.CreateTopicsRequestTopic{topic}}), s.opts.Directory.Anonymous())[8:]))
		testkit.Equal(t, millis, kerr.ErrorForCode(response.Topics[0].ErrorCode), want)
	}
}

func FuzzConnection(f *testing.F) {
	for _, request := range samples() {
		f.Add(encode(request), true)
	}
	f.Add(slices.Concat(encode(&kmsg.ApiVersionsRequest{Version: 3}), encode(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: plainMechanism}),
		encode(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00user\x00password")})), false)
	s := newServer(f)
	f.Fuzz(func(t *testing.T, input []byte, asGuest bool) {
		var guest *auth.Identity
		if asGuest {
			guest = s.opts.Directory.Anonymous()
		}
		// A hang-up goes unnoticed behind a request that waits its turn, so a fetch may rightly take its full minute.
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for rest := s.converse(ctx, input, guest); len(rest) > 0; {
			if len(rest) < 4 || int(binary.BigEndian.Uint32(rest)) > len(rest)-4 {
				t.Fatalf("the answers end in part of a frame: %q", rest)
			}
			rest = rest[4+binary.BigEndian.Uint32(rest):]
		}
		if open := s.Stats().Connections; open > 0 {
			t.Fatalf("%d connections are left", open)
		}
	})
}

func TestAdvertisedHostIsOneThatTheClientCanReach(t *testing.T) {
	for _, c := range []struct {
		listener          Listener
		local, name, want string
	}{
		{Listener{}, "10.0.0.5", "", "10.0.0.5"},
		{Listener{Hosts: []string{"hub.example.net"}}, "10.0.0.5", "", "hub.example.net"},
		{Listener{Hosts: []string{"hub.example.net", "10.0.0.5"}}, "10.0.0.5", "", "10.0.0.5"},
		{Listener{Hosts: []string{"hub.example.net"}}, "::1", "", "::1"},
		{Listener{Hosts: []string{"hub.example.net"}}, "10.0.0.5", "inside.example.net", "inside.example.net"},
		{Listener{Host: "gateway.example.net"}, "127.0.0.1", "localhost", "gateway.example.net"},
	} {
		if host, port := c.listener.addressFor(&net.TCPAddr{IP: net.ParseIP(c.local), Port: 9092}, c.name); host != c.want || port != 9092 {
			t.Errorf("%+v: got %s and %d", c, host, port)
		}
	}
}
