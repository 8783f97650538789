package jet

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go"
)

// nowhere has no valid port, so to dial it opens no socket.
const nowhere = "127.0.0.1:99999"

// script stands in for a server where a test needs exact times: the real client talks to it over a pipe, on a fake clock.
// It takes one connection only: on reconnecting, the client would leave a timer of the bubble in a pool that all tests share.
type script struct {
	// answer returns the reply to a request, to be sent as JSON.
	answer func(subject string, body []byte) any

	mu      sync.Mutex
	dialled []time.Time
	// A server that is mute still reads, and one that is deaf does not.
	mute, deaf bool
}

// pass lets so much time go by, and all that is due by then happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// serve has a connection to nowhere replace its client with one that reaches the script, and returns as that connects.
func (s *script) serve(t *testing.T, c *Conn, options ...nats.Option) {
	t.Helper()
	c.options = append(append(c.options, nats.SetCustomDialer(s)), options...)
	c.NATS().Close()
	check(t, c.Await(t.Context()))
	synctest.Wait()
}

func (s *script) locked(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *script) Dial(string, string) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.dialled = append(s.dialled, time.Now()); len(s.dialled) > 1 {
		return nil, errors.New("refused")
	}
	near, far := net.Pipe()
	go s.talk(far)
	return near, nil
}

// outbox stands for a socket's buffer, without which both ends could be stuck in a write.
type outbox chan string

func (o outbox) drain(to io.Writer) {
	for text := range o {
		_, _ = io.WriteString(to, text) // fails only when the client has gone
	}
}

func (s *script) talk(client net.Conn) {
	in, out, replies := bufio.NewReader(client), make(outbox, 16), ""
	go out.drain(client)
	defer close(out)
	out <- `INFO {"version":"2.12.0","proto":1,"headers":true,"max_payload":1048576}` + "\r\n"
	var err error
	for mute, deaf := false, false; err == nil && !deaf; {
		var line string
		line, err = in.ReadString('\n')
		s.locked(func() { mute, deaf = s.mute, s.deaf })
		switch words := strings.Fields(line); {
		case err != nil || mute || deaf:
		case words[0] == "PING":
			out <- "PONG\r\n"
		case words[0] == "SUB":
			replies = words[len(words)-1]
		case words[0] == "PUB" || words[0] == "HPUB":
			err = s.reply(out, in, words, replies)
		}
	}
}

// reply takes the words of a request's first line: the verb, the subject, where to reply, and sizes.
func (s *script) reply(out outbox, in io.Reader, words []string, subscription string) error {
	size, err := strconv.Atoi(words[len(words)-1])
	body := make([]byte, size+len("\r\n"))
	if _, failure := io.ReadFull(in, body); err != nil || failure != nil {
		return errors.Join(err, failure)
	}
	answer, err := json.Marshal(s.answer(words[1], body[:size]))
	if err == nil {
		out <- fmt.Sprintf("MSG %s %s %d\r\n%s\r\n", words[2], subscription, len(answer), answer)
	}
	return err
}
