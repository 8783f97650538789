package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.golang/paho/session/state"
	"github.com/spf13/cobra"

	"weir/internal/text"
	"weir/internal/topic"
	"weir/node/api/client"
)

// leaveTimeout is how long the node may take to confirm that a member has left its groups.
const leaveTimeout = 3 * time.Second

type subscriber struct {
	// State is paho's session, through which every acknowledgement passes.
	*state.State
	// end stops the command, and printed says whether the event in hand got to standard output.
	end     context.CancelCauseFunc
	printed bool

	filters, groups []string
	qos             byte
	count, taken    int
	verbose, json   bool
}

func newSub(t *target) *cobra.Command {
	var s subscriber
	cmd := &cobra.Command{Use: "sub [FILTER]...", Short: "Print events as they arrive; by default, all of them"}
	cmd.Long = cmd.Short + ".\nWith the filter '$group/NAME' it joins that group, and acknowledges each event once that is printed.\n" + payloadHelp
	f := cmd.Flags()
	f.StringArrayVarP(&s.filters, "topic", "t", nil, "a topic `FILTER`, in place of an argument")
	defineQoS(f, &s.qos)
	f.IntVarP(&s.count, "count", "C", 0, "exit after this many events")
	f.BoolVarP(&s.verbose, "verbose", "v", false, "print each event's topic before it")
	f.BoolVar(&s.json, "json", false, "print JSON, one event a line")
	cmd.RunE = t.run(func(ctx context.Context, c *client.Client, args []string) error {
		if s.filters = append(s.filters, args...); len(s.filters) == 0 {
			s.filters = []string{"#"}
		}
		for _, filter := range s.filters {
			if err := topic.CheckFilter(filter); err != nil {
				return usagef("cannot subscribe to %.80q: %w", filter, err)
			} else if strings.HasPrefix(filter, "$group/") {
				s.groups = append(s.groups, filter)
			}
		}
		if len(s.groups) > 0 && s.qos == 0 {
			return usagef("a group needs --qos 1, since its events must be acknowledged")
		}
		if s.count < 0 {
			return usagef("--count cannot be negative")
		}
		return s.run(ctx, c)
	})
	return cmd
}

var errEnough = errors.New("the count is reached")

func (s *subscriber) run(parent context.Context, c *client.Client) error {
	ctx, end := context.WithCancelCause(parent)
	defer end(nil)
	if s.State, s.end = state.NewInMemory(), end; len(s.groups) > 0 {
		signal.Ignore(syscall.SIGPIPE) // which would count against every event that had been sent ahead
	}
	out := newPrinter()
	conn, err := connect(ctx, c, paho.ClientConfig{Session: s, OnPublishReceived: []func(paho.PublishReceived) (bool, error){
		func(received paho.PublishReceived) (bool, error) {
			if s.printed = false; ctx.Err() == nil {
				s.take(out, received.Packet)
			}
			return true, nil
		},
	}})
	if err != nil {
		return err
	}
	if err = s.subscribe(conn); err == nil || ctx.Err() != nil {
		<-conn.ctx.Done()
		if err = context.Cause(conn.ctx); ctx.Err() == nil {
			return err
		}
	}
	if errors.Is(err, errEnough) || parent.Err() != nil {
		err = nil
	}
	end(err)
	return errors.Join(err, s.leave(context.WithoutCancel(ctx), conn))
}

func (s *subscriber) take(out *printer, p *paho.Publish) {
	if err := errors.Join(s.print(out, p), out.Flush()); err != nil {
		s.end(err)
		return
	}
	s.printed = true
	if s.taken++; p.QoS == 0 {
		s.stopAtCount()
	}
}

// Ack is called after take, on the same goroutine. A group takes it to mean that the event has been dealt with.
func (s *subscriber) Ack(p *packets.Publish) error {
	if !s.printed {
		return nil
	}
	defer s.stopAtCount()
	return s.State.Ack(p)
}

func (s *subscriber) stopAtCount() {
	if s.taken == s.count {
		s.end(errEnough)
	}
}

// leave gives the groups back what was not printed, with no attempt used. Their answer
// also shows that the node has had every acknowledgement.
func (s *subscriber) leave(ctx context.Context, conn *connection) error {
	if len(s.groups) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	if _, err := conn.Unsubscribe(ctx, &paho.Unsubscribe{Topics: s.groups}); err != nil {
		return fmt.Errorf("cannot leave the group, so its last events may come again: %w", err)
	}
	return nil
}

func (s *subscriber) subscribe(conn *connection) error {
	request := new(paho.Subscribe)
	for _, filter := range s.filters {
		request.Subscriptions = append(request.Subscriptions, paho.SubscribeOptions{Topic: filter, QoS: s.qos})
	}
	if s.json {
		request.Properties = &paho.SubscribeProperties{User: paho.UserProperties{{Key: "weir-metadata", Value: "true"}}}
	}
	answer, err := conn.Subscribe(conn.ctx, request)
	if answer != nil {
		for i, code := range answer.Reasons {
			if code < packets.SubackUnspecifiederror {
				continue
			}
			cause := explainCode(code)
			if answer.Properties != nil && slices.Contains(s.groups, s.filters[i]) {
				cause = cmp.Or(text.Line(answer.Properties.ReasonString), cause)
			}
			return fmt.Errorf("cannot subscribe to %q: %s", s.filters[i], cause)
		}
	}
	return err
}

// delivery has the fields of client.Event that MQTT carries. Only a group's events have the three numbers.
type delivery struct {
	ID            string      `json:"id,omitempty"`
	Time          string      `json:"time,omitempty"`
	Site          string      `json:"site,omitempty"`
	Device        string      `json:"device"`
	Partition     json.Number `json:"partition,omitempty"`
	Offset        json.Number `json:"offset,omitempty"`
	Attempt       json.Number `json:"attempt,omitempty"`
	Topic         string      `json:"topic"`
	QoS           byte        `json:"qos"`
	Retain        bool        `json:"retain"`
	Payload       *string     `json:"payload,omitempty"`
	PayloadBase64 []byte      `json:"payload_base64,omitempty"`
}

func (s *subscriber) print(out *printer, p *paho.Publish) error {
	if !s.json && s.verbose {
		return out.line(append([]byte(text.Line(p.Topic)+" "), p.Payload...))
	} else if !s.json {
		return out.line(p.Payload)
	}
	meta := p.Properties.User
	d := delivery{ID: meta.Get("weir-id"), Time: meta.Get("weir-time"), Site: meta.Get("weir-site"), Device: meta.Get("weir-device"), Topic: p.Topic, QoS: p.QoS, Retain: p.Retain}
	// Whatever comes after weir-id under these names is the publisher's.
	ours := meta[:max(0, slices.IndexFunc(meta, func(u paho.UserProperty) bool { return u.Key == "weir-id" }))]
	d.Partition, d.Offset, d.Attempt = json.Number(ours.Get("weir-partition")), json.Number(ours.Get("weir-offset")), json.Number(ours.Get("weir-attempt"))
	if utf8.Valid(p.Payload) {
		d.Payload = new(string(p.Payload))
	} else {
		d.PayloadBase64 = p.Payload
	}
	return printJSON(out, d, "")
}
