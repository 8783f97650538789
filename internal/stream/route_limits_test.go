package stream

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"weir/internal/route"
	"weir/store"
)

var everyMonth = route.Rule{Filter: "raw/+", Action: route.Downsample, To: "sum/{1}", Window: 31 * 24 * time.Hour}

func TestASummarysTopicMayHave512Bytes(t *testing.T) {
	n := newNode(t, "hub")
	def := n.addRoute("month", everyMonth)
	for failed, size := range []int{512, 513, 8000} {
		check(t, n.publish(event("raw/"+strings.Repeat("x", size-len("sum/")), "1")))
		stats := n.caughtUp(def)
		equal(t, fmt.Sprint("windows and failures after ", size, " bytes"), fmt.Sprint(stats.Windows, stats.Failed), fmt.Sprint(1, failed))
	}
}

func TestWindowsTakeAnEighthOfTheStateAndThenTheOldestEighthClose(t *testing.T) {
	const budget = store.MinDisk / 16 / 8
	n := newNode(t, "hub")
	def := n.addRoute("month", everyMonth)
	opened := 0
	open := func(windows int) RouteStats {
		var b Batch
		for ; opened < windows; opened++ {
			e := event(fmt.Sprintf("raw/%0400d", opened), "1")
			e.UnixMilli = int64(opened) * everyMonth.Window.Milliseconds()
			if check(t, n.Add(&b, n.who, &e)); b.Full() || opened == windows-1 {
				check(t, n.Submit(&b, nil, nil))
			}
		}
		return n.caughtUp(def)
	}
	open(1)
	limit := int(budget / n.router.windowBytes.Load())
	equal(t, "closed at the limit", open(limit).Early, 0)
	equal(t, "closed past it", int(open(limit+1).Early), (limit+7)/8)
	for _, e := range n.under("sum/") {
		equal(t, "a summary is of one of the oldest", e.Topic < fmt.Sprintf("sum/%0400d", (limit+7)/8), true)
	}
	stats := open(10 * limit)
	equal(t, "far past it, no more are open", int(stats.Windows) <= limit, true)
	equal(t, "and each is open or has closed", int(stats.Windows)+int(stats.Early), 10*limit)
}

func TestEachRecordPastThe256thCounts1152BytesMore(t *testing.T) {
	const events, copies = 256, 16
	n := newNode(t, "hub")
	for i := range copies {
		n.addRoute(fmt.Sprint("r", i), route.Rule{Filter: "a", Action: route.Copy, To: fmt.Sprint("b/", i)})
	}
	publish := func(payloadBytes int) error {
		var b Batch
		for range events {
			if err := n.Add(&b, n.who, new(event("a", strings.Repeat("x", payloadBytes)))); err != nil {
				return err
			}
		}
		return n.Submit(&b, nil, nil)
	}
	// A record has up to 100 bytes besides its payload.
	const most = (store.MinDisk/8 - 1152*events*copies) / (events * (1 + copies))
	check(t, publish(most-100))
	for _, over := range []int{most, 10 * most} {
		equal(t, fmt.Sprint("payloads of ", over, " bytes are refused"), errors.Is(publish(over), store.ErrTooLarge), true)
	}
	equal(t, "copies", len(n.under("b/")), events*copies)
}
