package api

import (
	"cmp"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"weir/internal/stream"
	"weir/node/api/client"
	"weir/store"
)

const (
	maxOpenBranches = 100
	maxChildren     = 200
	maxBranches     = 2000
	maxPreviewBytes = 200
	// topicRateWindow is the most time over which a rate is averaged.
	topicRateWindow = 10 * time.Second
)

var topicParameters = []parameter{
	{"open", "array", "A branch whose children are wanted, besides the first level. Up to 100."},
	{"search", "string", "Text that a topic must have, in any case. Up to 200 bytes."},
	{"sort", "string", "The order of a branch's children: name, which is the default, or rate."},
}

// branch has a child for each next level. Below one that is not open, they are only counted, and nil.
type branch struct {
	client.TopicBranch
	recent   int
	children map[string]*branch
}

func (b *branch) add(name string, payload []byte, age time.Duration, open map[string]bool) {
	for end, descend := -1, true; end < len(name); {
		start := end + 1
		level, _, _ := strings.Cut(name[start:], "/")
		if end = start + len(level); b.children == nil {
			b.children = map[string]*branch{}
		}
		if !descend {
			b.children[level] = nil
			return
		}
		if b.children[level] == nil {
			b.children[level] = &branch{TopicBranch: client.TopicBranch{Topic: name[:end], AgeSeconds: seconds(age)}}
		}
		b, descend = b.children[level], open[name[:end]]
		if b.Events++; age < topicRateWindow {
			b.recent++
		}
	}
	if b.Preview == nil {
		b.Preview = new(strings.ToValidUTF8(string(beginning(payload, maxPreviewBytes)), "\uFFFD"))
	}
}

// listing is an answer, and the bytes of the topics in it.
type listing struct {
	client.Topics
	bytes int
}

func (b *branch) list(into *listing, order string, window time.Duration) {
	children := slices.DeleteFunc(slices.Collect(maps.Values(b.children)), func(c *branch) bool { return c == nil })
	slices.SortFunc(children, func(x, y *branch) int {
		if order == "rate" && x.recent != y.recent {
			return cmp.Compare(y.recent, x.recent)
		}
		return compareNumbered(x.Topic, y.Topic)
	})
	for i, c := range children {
		if i == maxChildren || len(into.Branches) == maxBranches || into.bytes >= maxSamplesBytes {
			into.Omitted += len(children) - i
			return
		}
		c.Children, c.Rate = len(c.children), math.Round(float64(c.recent)/window.Seconds()*100)/100
		// A copy, so that a slow reader does not keep the log's blocks in memory.
		c.Topic, into.bytes = strings.Clone(c.Topic), into.bytes+len(c.Topic)
		into.Branches = append(into.Branches, c.TopicBranch)
		c.list(into, order, window)
	}
}

// compareNumbered puts eth2 before eth10.
func compareNumbered(a, b string) int {
	const digits = "0123456789"
	return cmp.Or(strings.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}

// topics is made anew from the end of the log, so it costs publishers nothing while nobody looks.
func (s *Server) topics(r *http.Request) (client.Topics, error) {
	query, tree, open := r.URL.Query(), client.Topics{Branches: []client.TopicBranch{}}, map[string]bool{}
	search, searchErr := searchOf(query)
	order, sortErr := sortOf(query, "name", "rate")
	streams, err := s.streamIDs(r, "")
	if err = cmp.Or(err, searchErr, sortErr); err != nil {
		return tree, err
	} else if len(query["open"]) > maxOpenBranches {
		return tree, refuseAs(client.CodeTooLarge, "only %d branches can be open at once", maxOpenBranches)
	}
	for _, name := range query["open"] {
		open[name] = true
	}
	var root branch
	var span time.Duration
	now := s.opts.Store.Now()
	_, err = s.opts.Streams.Newest(r.Context(), streams, 0, func(b *store.Block, m stream.Message) bool {
		tree.Events, span = tree.Events+1, max(now.Sub(b.Stored), 0)
		if name := s.opts.Streams.Topic(m); search == "" || strings.Contains(strings.ToLower(name), search) {
			root.add(name, m.Payload, span, open)
		}
		return true
	})
	tree.SpanSeconds = seconds(span)
	window := min(max(span, time.Millisecond), topicRateWindow)
	if tree.Events < 1000 { // so few are no measure of the time that they took
		window = max(window, time.Second)
	}
	listed := listing{Topics: tree}
	root.list(&listed, order, window)
	return listed.Topics, err
}
