package kafka

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"weir/internal/auth"
	"weir/internal/testkit"
	"weir/kafka/internal/frame"
	"weir/kafka/internal/memory"
)

// paddedLogin has so many bytes after its size, and is answered even though it comes too late.
func paddedLogin(size int) []byte {
	r := new(kmsg.SASLAuthenticateRequest)
	r.SASLAuthBytes = make([]byte, size+4-len(encode(r)))
	return encode(r)
}

func TestRequestWorksUpToItsSize(t *testing.T) {
	if testkit.RanCapped(t, 150) {
		return
	}
	s := newServer(t)
	for _, size := range []int{8 << 10, 8<<10 + 1, 32_000} {
		r := new(kmsg.SASLHandshakeRequest)
		r.Mechanism = strings.Repeat("x", size+4-len(encode(r)))
		testkit.Equal(t, fmt.Sprint("a stranger's ", size, " bytes are answered"), len(s.converse(t.Context(), encode(r), nil)) > 0, size <= 8<<10)
	}
	for _, size := range []int{1 << 20, 1<<20 + 1, 20 << 20} {
		answer := s.converse(t.Context(), paddedLogin(size), s.opts.Directory.Anonymous())
		testkit.Equal(t, fmt.Sprint("a guest's ", size, " bytes are answered"), len(answer) > 0, size <= 1<<20)
	}
}

func TestProducerIsReadUpToItsUnansweredRequestsOrTheirParts(t *testing.T) {
	for _, c := range []struct{ partsEach, want int }{{3, 16}, {256, 8}, {2047, 2}, {2048, 1}, {4096, 1}} {
		inBubble(t, fmt.Sprint(c.partsEach), func(t *testing.T, s *Server) {
			deaf, r := s.dial(t), produce(0)
			// Two topics and a partition are parts too.
			r.Topics = append(r.Topics, kmsg.ProduceRequestTopic{Topic: "absent", Partitions: make([]kmsg.ProduceRequestTopicPartition, c.partsEach-3)})
			for range 1000 {
				check(t, deaf.SetWriteDeadline(time.Now().Add(time.Second)))
				if _, err := deaf.Write(encode(r)); err != nil {
					break
				}
				time.Sleep(100 * time.Millisecond)
			}
			testkit.Equal(t, "the requests that were taken", int(s.counters.produced.Load()), c.want)
		})
	}
}

func TestRequestsAndResponsesEachHave128MiBWithHalfForATenantAndAQuarterForADevice(t *testing.T) {
	s := newServer(t)
	for name, budget := range map[string]*memory.Budget{"requests": s.memoryFor(32 << 20), "responses": s.responseMemory} {
		for _, c := range []struct {
			tenant, device string
			wantMiB        int
		}{{"a", "1", 32}, {"a", "2", 32}, {"a", "3", 0}, {"b", "1", 32}, {"c", "1", 32}, {"d", "1", 0}} {
			taken := 0
			for taken < 1000 && budget.TryTake(&auth.Identity{Tenant: c.tenant, Name: c.device}, 1<<20) {
				taken++
			}
			testkit.Equal(t, fmt.Sprint("the MiB for ", name, " of ", c.tenant, "/", c.device), taken, c.wantMiB)
		}
	}
	for i, room := range []bool{true, false} {
		testkit.Equal(t, "besides those, a larger request has room", s.memoryFor(32<<20+1).TryTake(&auth.Identity{Tenant: fmt.Sprint(i)}, 32<<20+1), room)
	}
}

func TestRequestOfUpTo32KiBNeverWaitsForMemory(t *testing.T) {
	inBubble(t, "there is none", func(t *testing.T, s *Server) {
		check(t, s.requestMemory.Take(t.Context(), s.opts.Directory.Anonymous(), 128<<20))
		c := s.guest(t)
		c.write(paddedLogin(32 << 10))
		c.answerAfter(0, new(kmsg.SASLAuthenticateRequest))
		c.write(paddedLogin(32<<10 + 1)[:100])
		c.closedAfter(time.Minute)
	})
}

func TestResponseOfUpTo1MiBNeedsNoMemory(t *testing.T) {
	if testkit.RanCapped(t, 150) {
		return
	}
	s := newServer(t)
	c := newConn(s, new(Listener), new(script))
	c.who = s.opts.Directory.Anonymous()
	check(t, s.responseMemory.Take(t.Context(), c.who, 128<<20))
	for _, size := range []int{1 << 20, 1<<20 + 1, 20 << 20} {
		r := new(kmsg.SASLAuthenticateResponse)
		r.SASLAuthBytes = make([]byte, size-len(frame.Append(nil, 0, r)))
		testkit.Equal(t, fmt.Sprint(size, " bytes are sent"), c.send(frame.Header{}, r) == nil, size <= 1<<20)
	}
}
