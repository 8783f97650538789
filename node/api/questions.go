package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"weir/node/api/client"
)

const (
	// activityTimeout keeps one slow site from holding up the figures of the others for long.
	activityTimeout = 2 * time.Second
	maxSitesAsked   = 256
)

// question is what one node asks of a site, in JSON. It has one of its fields. A node gives no answer to one that it does not know.
type question struct {
	Activity   *activityQuery `json:"activity,omitempty"`
	Values     *valuesQuery   `json:"values,omitempty"`
	Disconnect *localDevice   `json:"disconnect,omitempty"`
}

type localDevice struct {
	Tenant string `json:"tenant"`
	Name   string `json:"name"`
}

type reply struct {
	Devices      []rankedDevice `json:"devices,omitempty"`
	Values       []byte         `json:"values,omitempty"`
	Disconnected int            `json:"disconnected,omitempty"`
}

func (s *Server) answerQuestion(body []byte) []byte {
	var q question
	var r reply
	err := json.Unmarshal(body, &q)
	switch {
	case err != nil:
	case q.Activity != nil && q.Activity.Limit > 0 && q.Activity.Limit <= maxWatched+1:
		r.Devices, err = s.rankDevices(context.Background(), *q.Activity, s.opts.Registry.Browse(s.ownSite(), q.Activity.Tenant, q.Activity.wants))
	case q.Values != nil && q.Values.Part < q.Values.Parts:
		r.Values = s.ownValues(*q.Values)
	case q.Disconnect != nil:
		r.Disconnected = s.opts.Broker.Disconnect(q.Disconnect.Tenant, q.Disconnect.Name)
	default:
		return nil
	}
	answer, encodeErr := json.Marshal(r)
	if err = errors.Join(err, encodeErr); err == nil {
		return answer
	}
	s.complainOfQuestion(err)
	return nil
}

func (s *Server) complainOfQuestion(err error) {
	if s.complaints.Allow() {
		s.opts.Log.Warn("a question between nodes has failed", "reason", err)
	}
}

// ask returns the replies of a site's nodes, other than this one.
func (s *Server) ask(ctx context.Context, site string, q question) (replies []reply) {
	body, err := json.Marshal(q)
	if err != nil {
		s.complainOfQuestion(err)
		return nil
	}
	for _, answer := range s.opts.Mesh.Ask(ctx, site, body) {
		var r reply
		if err := json.Unmarshal(answer, &r); err != nil {
			s.complainOfQuestion(fmt.Errorf("the reply of %s: %w", site, err))
			continue
		}
		replies = append(replies, r)
	}
	return replies
}

func askActivity(ctx context.Context, q activityQuery, sites []string, ask func(context.Context, string, question) []reply) (told []rankedDevice, answered map[string]bool) {
	ctx, cancel := context.WithTimeout(ctx, activityTimeout)
	defer cancel()
	var mu sync.Mutex
	var asking sync.WaitGroup
	answered = map[string]bool{}
	turns := make(chan struct{}, maxSitesAsked)
	for _, site := range sites {
		turns <- struct{}{}
		asking.Go(func() {
			defer func() { <-turns }()
			for _, r := range ask(ctx, site, question{Activity: &q}) {
				devices := slices.DeleteFunc(r.Devices[:min(len(r.Devices), q.Limit)], func(d rankedDevice) bool { return !q.admits(site, &d) })
				mu.Lock()
				told, answered[site] = append(told, devices...), true
				mu.Unlock()
			}
		})
	}
	asking.Wait()
	return told, answered
}

func (s *Server) disconnectDevice(r *http.Request) (ended client.Disconnected, err error) {
	d, err := s.device(r)
	if err != nil {
		return ended, err
	}
	replies := s.ask(r.Context(), d.Site, question{Disconnect: &localDevice{d.Tenant, d.Name}})
	if d.Site == s.ownSite() {
		ended.Connections = s.opts.Broker.Disconnect(d.Tenant, d.Name)
	} else if len(replies) == 0 {
		return ended, refuseAs(client.CodeUnavailable, "site %q does not answer\ntry again once it is linked; a revocation would wait for it", d.Site)
	}
	for _, reply := range replies {
		ended.Connections += reply.Disconnected
	}
	s.record(r, d.Site, d.Name, fmt.Sprint("connections ", ended.Connections))
	return ended, nil
}
