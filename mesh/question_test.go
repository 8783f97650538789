package mesh

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"weir/internal/registry"
	"weir/internal/testkit"
	"weir/mesh/internal/frame"
)

func TestQuestionsGoDownAndAcrossButNeverUp(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		region := hub.site("region")
		leaf := region.site("leaf")
		twin := w.box("twin").join(leaf, registry.Twin)
		peer := w.box("peer").join(hub, registry.Peer)
		w.settle()
		for name, b := range map[string]*box{"hub": hub, "region": region, "leaf": leaf, "twin": twin} {
			b.AnswerWith(func(question []byte) []byte { return append([]byte(name), question...) })
		}
		ask := func(from *box, site string) string {
			var answers []string
			for _, answer := range from.Ask(w.Context(), site, []byte("?")) {
				answers = append(answers, string(answer))
			}
			slices.Sort(answers)
			return fmt.Sprint(answers)
		}
		w.eventually("both twins answer the hub", func() bool { return ask(hub, "leaf") == "[leaf? twin?]" })
		equal(w.T, "from a peer", ask(peer, "region"), "[region?]")
		equal(w.T, "from one twin", ask(leaf, "leaf"), "[twin?]")
		equal(w.T, "of no site", ask(hub, "nowhere"), "[]")

		ctx, cancel := context.WithTimeout(w.Context(), questionTimeout)
		defer cancel()
		up := region.linkTo(hub.plan.Load().self.ID).ask(ctx, frame.Question{Site: "hub"})
		equal(w.T, "answers to a question from below", len(up), 0)

		w.cut(hub, region)
		equal(w.T, "across a cut", ask(hub, "leaf"), "[]")
	})
}

func TestAQuestionWaitsThreeSecondsForItsAnswer(t *testing.T) {
	simulate(t, func(w *world) {
		hub := w.box("hub")
		site := hub.site("site")
		w.settle()
		defer time.Sleep(time.Minute) // lets the last answer end
		const limit = 3 * time.Second
		for _, takes := range []time.Duration{limit - time.Millisecond, limit + time.Millisecond, time.Minute} {
			site.AnswerWith(func(question []byte) []byte {
				time.Sleep(takes - 2*w.delay)
				return question
			})
			began := time.Now()
			answered := len(hub.Ask(w.Context(), "site", []byte("?"))) == 1
			equal(w.T, fmt.Sprint("an answer that takes ", takes, " counts"), answered, takes < limit)
			equal(w.T, "the wait", time.Since(began), min(takes, limit))
		}
	})
}

func TestAFloodOfQuestionsGetsAboutAsManyAnswersAsMayWait(t *testing.T) {
	if testkit.RanCapped(t, 150) {
		return
	}
	simulate(t, func(w *world) {
		hub := w.box("hub")
		site := hub.site("site")
		w.settle()
		site.AnswerWith(func(question []byte) []byte {
			time.Sleep(questionTimeout / 100)
			return question
		})
		askAtOnce := func(count int) (answered int) {
			answers := make(chan int)
			for range count {
				go func() { answers <- len(hub.Ask(w.Context(), "site", []byte("?"))) }()
			}
			for range count {
				answered += <-answers
			}
			return answered
		}
		w.eventually("the site answers", func() bool { return askAtOnce(1) == 1 })
		const limit = 256
		// Those that are being sent or answered no longer wait, so some more get through.
		if answered := askAtOnce(20 * limit); answered < limit || answered > 3*limit {
			w.Errorf("%d were answered", answered)
		}
		equal(w.T, "answers at the limit, after the flood", askAtOnce(limit), limit)
	})
}

func TestAQuestionGoesOnlySoFar(t *testing.T) {
	if testkit.RanCapped(t, 300) {
		return
	}
	simulate(t, func(w *world) {
		const limit = 16
		chain := []*box{w.box("hub")}
		for i := range 2 * limit {
			site := chain[i].site(fmt.Sprint("below-", i+1))
			site.AnswerWith(func(question []byte) []byte { return question })
			chain = append(chain, site)
		}
		answers := func(from, to int) int {
			return len(chain[from].Ask(w.Context(), fmt.Sprint("below-", to), []byte("?")))
		}
		w.eventually("the furthest site answers", func() bool {
			return answers(0, limit) == 1 && answers(1, limit+1) == 1 &&
				answers(limit, 2*limit) == 1
		})
		equal(w.T, "answers from one further", answers(0, limit+1), 0)
		equal(w.T, "answers from twice as far", answers(0, 2*limit), 0)
	})
}

func Test256QuestionsWaitBehindOneThatIsStuck(t *testing.T) {
	var q workQueue
	begun, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	q.add(1, func() { close(begun); <-release })
	<-begun
	for i := range 100 * 256 {
		equal(t, fmt.Sprint("question ", i+1, " waits"), q.add(1, func() {}), i < 256)
	}
}
