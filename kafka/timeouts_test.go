package kafka

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"math"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"weir/internal/auth"
	"weir/internal/registry"
	"weir/internal/testkit"
	"weir/kafka/internal/frame"
	"weir/store"
)

// inBubble plays on synctest's time.
func inBubble(t *testing.T, name string, play func(*testing.T, *Server)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		synctest.Test(t, func(t *testing.T) { play(t, newServer(t)) })
	})
}

// client hears each answer as it comes. The channel is closed with the connection.
type client struct {
	t       *testing.T
	conn    net.Conn
	answers chan []byte
}

// certified is a connection whose TLS handshake has shown a certificate.
type certified struct{ net.Conn }

func (certified) ConnectionState() tls.ConnectionState {
	return tls.ConnectionState{PeerCertificates: []*x509.Certificate{{}}}
}

func (s *Server) connect(t *testing.T, guest *auth.Identity, hasCertificate bool) *client {
	ours, theirs := net.Pipe()
	if hasCertificate {
		theirs = certified{theirs}
	}
	s.take(&Listener{Guest: guest}, theirs)
	t.Cleanup(func() { check(t, ours.Close()) })
	c := &client{t, ours, make(chan []byte, 1)}
	go func() {
		defer close(c.answers)
		for {
			answer, err := frame.Read(ours, maxFetchBytes)
			if err != nil {
				return
			}
			c.answers <- answer
		}
	}()
	return c
}

// guest returns a client that has logged in.
func (s *Server) guest(t *testing.T) *client {
	c := s.connect(t, s.opts.Directory.Anonymous(), false)
	c.ask(&kmsg.ListGroupsRequest{})
	return c
}

func (c *client) write(b []byte) {
	c.t.Helper()
	_, err := c.conn.Write(b)
	check(c.t, err)
}

func (c *client) ask(request kmsg.Request) {
	c.t.Helper()
	c.askAndWait(request, 0)
}

func (c *client) askAndWait(request kmsg.Request, wait time.Duration) kmsg.Response {
	c.t.Helper()
	c.write(encode(request))
	return c.answerAfter(wait, request)
}

func (c *client) answerAfter(wait time.Duration, to kmsg.Request) kmsg.Response {
	c.t.Helper()
	answer, response := c.nextAfter(wait), to.ResponseKind()
	testkit.Equal(c.t, "answered", answer != nil, true)
	check(c.t, response.ReadFrom(answer[4:]))
	return response
}

func (c *client) closedAfter(wait time.Duration) {
	c.t.Helper()
	testkit.Equal(c.t, "closed", c.nextAfter(wait) == nil, true)
}

// nextAfter requires that the next answer, or the end, comes after exactly this wait.
func (c *client) nextAfter(wait time.Duration) (answer []byte) {
	c.t.Helper()
	began := time.Now()
	select {
	case answer = <-c.answers:
	case <-time.After(wait + time.Second):
	}
	testkit.Equal(c.t, "the wait", time.Since(began), wait)
	return answer
}

func TestStrangerHas20SecondsToLogIn(t *testing.T) {
	versions := &kmsg.ApiVersionsRequest{}
	inBubble(t, "silent", func(t *testing.T, s *Server) {
		s.connect(t, nil, false).closedAfter(20 * time.Second)
		s.connect(t, nil, true).closedAfter(20 * time.Second)
		s.connect(t, s.opts.Directory.Anonymous(), false).closedAfter(20 * time.Second)
	})
	inBubble(t, "whatever it asks", func(t *testing.T, s *Server) {
		c := s.connect(t, nil, false)
		for _, request := range []kmsg.Request{versions, &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: plainMechanism}} {
			time.Sleep(9 * time.Second)
			c.ask(request)
		}
		c.closedAfter(2 * time.Second)
	})
	inBubble(t, "at the last moment", func(t *testing.T, s *Server) {
		issued, err := s.opts.Directory.AddDevices(t.Context(), nil, []auth.NewDevice{{Device: registry.Device{DeviceName: registry.DeviceName{Name: "d"}}}})
		check(t, err)
		c := s.connect(t, nil, false)
		time.Sleep(20*time.Second - time.Millisecond)
		c.ask(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: plainMechanism})
		c.ask(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00d\x00" + issued[0].Password)})
		time.Sleep(time.Minute)
		c.ask(versions)
	})
}

func TestTenMinutesOfSilenceCloseAConnection(t *testing.T) {
	for name, connect := range map[string]func(*testing.T, *Server) *client{
		"before a guest logs in":       func(t *testing.T, s *Server) *client { return s.connect(t, s.opts.Directory.Anonymous(), false) },
		"before a certificate logs in": func(t *testing.T, s *Server) *client { return s.connect(t, nil, true) },
		"after the login":              func(t *testing.T, s *Server) *client { return s.guest(t) },
	} {
		inBubble(t, name, func(t *testing.T, s *Server) {
			c := connect(t, s)
			c.ask(&kmsg.ApiVersionsRequest{})
			time.Sleep(10*time.Minute - time.Millisecond)
			c.ask(&kmsg.ApiVersionsRequest{})
			c.closedAfter(10 * time.Minute)
		})
	}
}

func TestRequestEndsASilenceAsItBegins(t *testing.T) {
	inBubble(t, "it arrives slowly", func(t *testing.T, s *Server) {
		c, request := s.guest(t), produce(0)
		time.Sleep(10*time.Minute - time.Second)
		c.write(encode(request)[:10])
		time.Sleep(2 * time.Second)
		c.write(encode(request)[10:])
		c.answerAfter(0, request)
	})
	inBubble(t, "it waits for room", func(t *testing.T, s *Server) {
		c := s.guest(t)
		s.opts.Store.SetGate(store.GateShut)
		time.Sleep(10*time.Minute - time.Second)
		c.askAndWait(produce(30_000), 30*time.Second)
	})
}

func TestWaitingForAnAnswerIsNoSilence(t *testing.T) {
	inBubble(t, "a join", func(t *testing.T, s *Server) {
		join := &kmsg.JoinGroupRequest{Group: "g", ProtocolType: "consumer", SessionTimeoutMillis: 11 * 60_000, Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "range"}}}
		first := s.guest(t)
		first.write(encode(join))
		<-first.answers // and it never joins again
		second := s.guest(t)
		second.write(encode(join))
		second.write(encode(&kmsg.ApiVersionsRequest{}))
		second.answerAfter(11*time.Minute, join)
	})
}

func TestRequestMustBring64KiBEvery30SecondsAndEndWithinTenMinutes(t *testing.T) {
	opening := append(binary.BigEndian.AppendUint32(nil, 10<<20), 0, 0) // of a Produce
	begin := func(t *testing.T, s *Server) *client {
		c := s.guest(t)
		c.write(opening)
		return c
	}
	inBubble(t, "too slow", func(t *testing.T, s *Server) {
		c := begin(t, s)
		time.Sleep(10 * time.Second)
		c.write(make([]byte, 64<<10-1))
		c.closedAfter(20 * time.Second)
	})
	trickle := func(c *client) {
		for range 20 {
			time.Sleep(30*time.Second - time.Millisecond)
			c.write(make([]byte, 64<<10))
		}
	}
	inBubble(t, "just fast enough", func(t *testing.T, s *Server) {
		c := begin(t, s)
		trickle(c)
		c.closedAfter(20 * time.Millisecond)
	})
	inBubble(t, "while an earlier one is answered", func(t *testing.T, s *Server) {
		c := s.guest(t)
		s.opts.Store.SetGate(store.GateWaiting)
		c.write(encode(produce(60_000)))
		c.write(opening)
		trickle(c)
		<-c.answers
		c.closedAfter(20 * time.Millisecond)
	})
}

func TestRequestWaitsAMinuteForMemory(t *testing.T) {
	for _, size := range []int{32<<10 + 1, 32<<20 + 1} {
		inBubble(t, fmt.Sprint(size), func(t *testing.T, s *Server) {
			who, budget := s.opts.Directory.Anonymous(), s.memoryFor(size)
			begin := func() *client {
				c := s.guest(t)
				c.write(append(binary.BigEndian.AppendUint32(nil, uint32(size)), 0, 0))
				return c
			}
			check(t, budget.Take(t.Context(), who, requestMemoryBytes))
			begin().closedAfter(time.Minute)
			c := begin()
			time.Sleep(time.Minute - time.Millisecond)
			budget.Give(who, requestMemoryBytes)
			time.Sleep(time.Second)
			c.write([]byte{0})
		})
	}
}

func TestFetchWaitsAsLongAsItAsksUpToAMinute(t *testing.T) {
	for asked, want := range map[int32]time.Duration{59_999: 59_999 * time.Millisecond, 60_001: time.Minute, math.MaxInt32: time.Minute} {
		inBubble(t, fmt.Sprint(asked), func(t *testing.T, s *Server) {
			topic := kmsg.FetchRequestTopic{Topic: "events", Partitions: []kmsg.FetchRequestTopicPartition{{PartitionMaxBytes: 1000}}}
			s.guest(t).askAndWait(&kmsg.FetchRequest{Version: 11, MaxWaitMillis: asked, MinBytes: 1, MaxBytes: 1000, Topics: []kmsg.FetchRequestTopic{topic}}, want)
		})
	}
}

func produce(timeoutMillis int32) *kmsg.ProduceRequest {
	request := samples()[8].(*kmsg.ProduceRequest) // they begin with Produce, by version
	request.TimeoutMillis = timeoutMillis
	return request
}

func TestProduceWaitsAsLongAsItAsksFromFiveSecondsToAMinute(t *testing.T) {
	for asked, want := range map[int32]time.Duration{
		0: 5 * time.Second, 4999: 5 * time.Second, 5001: 5001 * time.Millisecond,
		59_999: 59_999 * time.Millisecond, 60_001: time.Minute, math.MaxInt32: time.Minute,
	} {
		inBubble(t, fmt.Sprint(asked), func(t *testing.T, s *Server) {
			c := s.guest(t)
			refusalAfter := func(wait time.Duration) error {
				return kerr.ErrorForCode(c.askAndWait(produce(asked), wait).(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode)
			}
			s.opts.Store.SetGate(store.GateShut)
			testkit.Equal[error](t, "with no room", refusalAfter(want), kerr.NotEnoughReplicas)
			s.opts.Store.SetGate(store.GateWaiting)
			testkit.Equal[error](t, "with no second copy", refusalAfter(want+time.Second), kerr.RequestTimedOut)
		})
	}
}
