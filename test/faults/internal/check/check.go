package check

import (
	"fmt"
	"strings"
)

// Rule names a promise that can be broken.
type Rule string

// The rules.
const (
	Invented    Rule = "an event was never published, was refused, or is altered"
	Strayed     Rule = "an event is at a node that is not owed it"
	Doubled     Rule = "an event is there twice"
	Disordered  Rule = "a publisher's events are out of order"
	Lost        Rule = "an acknowledged event is lost"
	Stranded    Rule = "an event has not come from a neighbour that has it"
	Misreported Rule = "the audit does not say exactly what is lost"
	Undelivered Rule = "a group has not delivered an event"
	Redelivered Rule = "a group has delivered a settled event again"
	Retracted   Rule = "an event that a group delivered is gone"
)

// Finding is a rule that a node has broken, with the first example.
type Finding struct {
	Node    string
	Rule    Rule
	Example string
	Count   int
}

func (f Finding) String() string {
	return fmt.Sprintf("%s: %s (%d times): %s", f.Node, f.Rule, f.Count, f.Example)
}

// Judge returns what is wrong with the holdings of a mesh that has healed and caught up.
func Judge(h *History, holdings map[string]Holding) (findings []Finding) {
	for _, n := range h.Nodes {
		j := &judge{History: h, node: n, Holding: holdings[n.Name], ids: map[string]bool{}, keys: map[Key]bool{}}
		j.readLog()
		j.compareWithNeighbours(holdings)
		j.countLosses()
		j.readDeliveries()
		findings = append(findings, j.findings...)
	}
	return findings
}

// judge judges one node.
type judge struct {
	*History
	Holding
	node Node
	// ids and keys are those in its log.
	ids      map[string]bool
	keys     map[Key]bool
	findings []Finding
}

func (j *judge) report(rule Rule, format string, args ...any) {
	for i := range j.findings {
		if j.findings[i].Rule == rule {
			j.findings[i].Count++
			return
		}
	}
	j.findings = append(j.findings, Finding{j.node.Name, rule, fmt.Sprintf(format, args...), 1})
}

// genuine returns the publish that an event came from.
func (j *judge) genuine(e Event) (Publish, bool) {
	p, ok := j.Publishes[e.Key]
	if ok = ok && p.Outcome != Refused && p.Checksum == e.Checksum && p.Stream == e.Stream; !ok {
		j.report(Invented, "%s, %s", e.Key, e.ID)
	}
	return p, ok
}

// order has the last event of each publisher in each stream.
type order map[strand]Event

type strand struct {
	publisher string
	stream    Reach
}

// follow leaves out late events, and those from a past that a restore has cut off: nothing relates them to what came after.
func (j *judge) follow(o order, e Event, p Publish, where string) {
	if e.Late || j.forfeit(p) {
		return
	}
	s := strand{e.Publisher, e.Stream}
	if last, ok := o[s]; ok && last.Number > e.Number {
		j.report(Disordered, "%s, %s, follows %s, %s, in %s", e.Key, e.ID, last.Key, last.ID, where)
	}
	o[s] = e
}

func (j *judge) readLog() {
	o := order{}
	for _, e := range j.Log {
		p, ok := j.genuine(e)
		switch {
		case !ok:
		case !j.node.isOwed(p):
			j.report(Strayed, "%s, %s", e.Key, e.ID)
		case j.ids[e.ID] || j.keys[e.Key] && !j.mayRepeat(p):
			j.report(Doubled, "%s, %s", e.Key, e.ID)
		case !j.keys[e.Key]:
			j.follow(o, e, p, "the log")
		}
		j.ids[e.ID], j.keys[e.Key] = true, true
	}
}

// compareWithNeighbours covers unanswered publishes too: once one is stored, it travels like any other.
func (j *judge) compareWithNeighbours(holdings map[string]Holding) {
	for _, from := range j.Nodes {
		for _, e := range holdings[from.Name].Log {
			if p, ok := j.Publishes[e.Key]; ok && !j.ids[e.ID] && j.node.isOwed(p) && j.getsFrom(j.node, from, p) {
				j.report(Stranded, "%s, %s, is at %s", e.Key, e.ID, from.Name)
			}
		}
	}
}

// countLosses requires the node to report as many events as it lacks. The clients
// cannot tell how many of the doubtful ones were ever stored, which gives a range.
func (j *judge) countLosses() {
	var lost []Key
	var doubtful int
	for _, p := range j.Publishes {
		if !j.node.isOwed(p) || p.Outcome == Refused {
			continue
		}
		if absent := !j.keys[p.Key]; absent && p.Outcome == Acknowledged && !j.forfeit(p) {
			lost = append(lost, p.Key)
		} else if absent {
			doubtful++
		}
		if j.mayRepeat(p) {
			doubtful++
		}
	}
	reported := j.checkAudit()
	for _, key := range lost {
		if !j.mayBeDestroyed(j.Publishes[key]) {
			j.report(Lost, "%s", key)
		}
	}
	if reported < len(lost) || reported > len(lost)+doubtful {
		j.report(Misreported, "it reports %d events, and lacks %d that were acknowledged, such as %v, and %d that may have been stored",
			reported, len(lost), lost[:min(len(lost), 3)], doubtful)
	}
}

// mayBeDestroyed needs only look at the publish's own node, which frees nothing during a run and would send it again.
func (j *judge) mayBeDestroyed(p Publish) bool { return j.Flipped[p.Node] }

// checkAudit compares the audit with the log lane by lane, and returns how many events the audit says are not there.
func (j *judge) checkAudit() (reported int) {
	held := map[string]int{}
	for _, e := range j.Log {
		lane, _, _ := strings.Cut(e.ID, "-")
		if held[lane]++; j.Lanes[lane] == (Lane{}) {
			j.report(Misreported, "it does not know the lane of %s", e.ID)
		}
	}
	for name, lane := range j.Lanes {
		reported += lane.Damaged + lane.Missing
		if lane.Held != held[name] || lane.Accepted != lane.Held+lane.Damaged+lane.Missing || lane.Damaged > 0 && !j.Flipped[j.node.Name] {
			j.report(Misreported, "lane %s has %d events, and the audit says %+v", name, held[name], lane)
		}
	}
	for _, problem := range j.Problems {
		j.report(Misreported, "%s", problem)
	}
	return reported
}
