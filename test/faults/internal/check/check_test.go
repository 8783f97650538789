package check

import (
	"fmt"
	"go/build"
	"slices"
	"strings"
	"testing"
)

// trial is a sound run of a site below a hub, for a test to spoil.
type trial struct {
	History
	logs map[string][]Event
	// damaged and missing are what each node reports.
	damaged, missing map[string]int
}

func newTrial() *trial {
	r := &trial{
		History: History{
			Nodes:     []Node{{Name: "site", Hubs: []string{"hub"}}, {Name: "hub"}},
			Publishes: map[Key]Publish{}, Deliveries: map[string][]Delivery{}, Flipped: map[string]bool{},
		},
		logs: map[string][]Event{}, damaged: map[string]int{}, missing: map[string]int{},
	}
	for n := range 3 {
		e, at := Event{Key: Key{"device", n}, ID: fmt.Sprint("lane-", n), Stream: Up}, Tick(10*n+1)
		r.Publishes[e.Key] = Publish{Key: e.Key, Node: "site", Stream: Up, Outcome: Acknowledged, Sent: at, Answered: at + 1}
		for _, node := range []string{"site", "hub"} {
			r.logs[node], r.Deliveries[node] = append(r.logs[node], e), append(r.Deliveries[node], Delivery{e, at + 2, at + 3, at + 4})
		}
	}
	return r
}

// forget takes the last event from some nodes, as if they had never had it.
func (r *trial) forget(nodes ...string) {
	for _, node := range nodes {
		r.logs[node], r.Deliveries[node] = r.logs[node][:2], r.Deliveries[node][:2]
	}
}

func (r *trial) changeLast(change func(*Publish)) {
	p := r.Publishes[Key{"device", 2}]
	change(&p)
	r.Publishes[p.Key] = p
}

func (r *trial) broken() (rules []Rule) {
	holdings := map[string]Holding{}
	for node, log := range r.logs {
		lane := Lane{len(log) + r.damaged[node] + r.missing[node], len(log), r.damaged[node], r.missing[node]}
		holdings[node] = Holding{Log: log, Lanes: map[string]Lane{"lane": lane}}
	}
	for _, f := range Judge(&r.History, holdings) {
		rules = append(rules, f.Rule)
	}
	slices.Sort(rules)
	return slices.Compact(rules)
}

func TestEachBrokenPromiseIsFoundAndEachExcuseIsNarrow(t *testing.T) {
	destroy := func(r *trial) {
		r.forget("site", "hub")
		r.Flipped["site"], r.damaged["site"], r.missing["hub"] = true, 1, 1
	}
	for name, c := range map[string]struct {
		spoil func(*trial)
		want  []Rule
	}{
		"sound":             {func(*trial) {}, nil},
		"lost":              {func(r *trial) { r.forget("site", "hub") }, []Rule{Lost, Misreported}},
		"lost and owned up": {func(r *trial) { destroy(r); clear(r.Flipped) }, []Rule{Lost, Misreported}},
		"destroyed":         {destroy, nil},
		"under-reported":    {func(r *trial) { destroy(r); clear(r.missing) }, []Rule{Misreported}},
		"over-reported":     {func(r *trial) { destroy(r); r.damaged["site"]++ }, []Rule{Misreported}},
		"not repaired":      {func(r *trial) { r.forget("site"); r.Flipped["site"], r.damaged["site"] = true, 1 }, []Rule{Stranded}},
		"after a backup":    {func(r *trial) { r.forget("site"); r.Restores = []Restore{{"site", 20, 40}} }, nil},
		"before a backup":   {func(r *trial) { r.forget("site", "hub"); r.Restores = []Restore{{"site", 30, 40}} }, []Rule{Lost, Misreported}},
		"unanswered":        {func(r *trial) { r.forget("site", "hub"); r.changeLast(func(p *Publish) { p.Outcome = Unanswered }) }, nil},
		"left behind":       {func(r *trial) { r.forget("hub"); r.changeLast(func(p *Publish) { p.Outcome = Unanswered }) }, []Rule{Stranded}},
		"refused":           {func(r *trial) { r.changeLast(func(p *Publish) { p.Outcome = Refused }) }, []Rule{Invented}},
		"altered":           {func(r *trial) { r.logs["hub"][0].Checksum++ }, []Rule{Invented}},
		"strayed": {func(r *trial) {
			r.changeLast(func(p *Publish) { p.Node = "hub" })
		}, []Rule{Strayed}},
		"doubled":    {func(r *trial) { r.logs["hub"] = append(r.logs["hub"], r.logs["hub"][2]) }, []Rule{Doubled}},
		"disordered": {func(r *trial) { slices.Reverse(r.logs["hub"]) }, []Rule{Disordered}},
		"late": {func(r *trial) {
			r.logs["hub"][0].Late = true
			r.logs["hub"] = append(r.logs["hub"][1:], r.logs["hub"][0])
		}, nil},
		"overtaken":   {func(r *trial) { slices.Reverse(r.Deliveries["hub"]) }, []Rule{Disordered}},
		"undelivered": {func(r *trial) { r.Deliveries["hub"] = r.Deliveries["hub"][1:] }, []Rule{Undelivered}},
		"redelivered": {func(r *trial) { r.Deliveries["hub"] = append(r.Deliveries["hub"], r.Deliveries["hub"][0]) }, []Rule{Redelivered}},
		"retracted": {func(r *trial) {
			r.logs["site"], r.logs["hub"] = r.logs["site"][:2], r.logs["hub"][:2]
			r.changeLast(func(p *Publish) { p.Outcome = Unanswered })
		}, []Rule{Retracted}},
	} {
		r := newTrial()
		if c.spoil(r); !slices.Equal(r.broken(), c.want) {
			t.Errorf("%s: found %q, want %q", name, r.broken(), c.want)
		}
	}
}

func TestCheckerImportsNothingOfWeirs(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	if err != nil || slices.ContainsFunc(pkg.Imports, func(path string) bool { return strings.HasPrefix(path, "weir/") }) {
		t.Fatalf("it imports %q: %v", pkg.Imports, err)
	}
}
