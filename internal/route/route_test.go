package route

import (
	"fmt"
	"iter"
	"math"
	"strings"
	"testing"
	"time"

	"weir/internal/testkit"
)

func compiled(t *testing.T, r Rule) *Program {
	t.Helper()
	p, err := Compile(r)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// outcome requires a value, or an error that has the text after "!".
func outcome[T any](t *testing.T, what, want string, got T, err error) {
	t.Helper()
	if text, fails := strings.CutPrefix(want, "!"); fails != (err != nil) || fails && !strings.Contains(err.Error(), text) || !fails && fmt.Sprint(got) != want {
		t.Errorf("%.80s: got %v, %v; want %s", what, got, err, want)
	}
}

func input(payload string) *Input {
	return &Input{Topic: "a/b/c", Device: "pump", Site: "mill", Payload: []byte(payload), EachProperty: func([]byte) iter.Seq2[string, string] {
		return func(yield func(string, string) bool) {
			_ = yield("kind", "alarm") && yield("kind", "second") && yield("x-n", "7")
		}
	}}
}

func TestNewTopicsTakeWhatTheWildcardsMatched(t *testing.T) {
	for _, c := range [][4]string{
		{"a/+/+", "x/{2}/{1}", "a/b/c", "x/c/b"},
		{"a/+/#", "x/{2}/of-{1}-{site}", "a/b/c/d", "x/c/d/of-b-mill"},
		{"a/#", "x/{1}/y", "a", "x/y"},
		{"a/#", "x/{1}", "a/", "x/"},
		{"a/+", "/{device}//{topic}", "a/b", "/pump//a/b"},
		{"a/#", "{1}", "a", "!cannot be empty"},
		{"a/#", "{1}", "a/$weir/changes", "!begin with $"},
		{"a/+", "{1}/x", "a/$site", "!begin with $"},
		{"a/+", "{1}{1}", "a/" + strings.Repeat("x", 5000), "!more than 8192"},
		{"a/#", "x/{1}/{1}", "a" + strings.Repeat("/x", 150), "!levels"},
	} {
		in := input("")
		in.Topic = c[2]
		got, err := compiled(t, Rule{Filter: c[0], To: c[1], Action: Copy}).Topic(in)
		outcome(t, c[1], c[3], got, err)
	}
	got, err := compiled(t, Rule{Filter: "a", To: "x/{device}", Action: Copy}).Topic(&Input{Topic: "a"})
	outcome(t, "no device", "!anonymous", got, err)
}

func TestBadRulesAreRefusedWithTheirCause(t *testing.T) {
	for want, change := range map[string]func(*Rule){
		"last level":        func(r *Rule) { r.Filter = "#/a" },
		"filter \"$dead/#":  func(r *Rule) { r.Filter = "$dead/#" },
		"begin with $":      func(r *Rule) { r.To = "$site/a/b" },
		"no {3}":            func(r *Rule) { r.To = "{3}" },
		"no {0}":            func(r *Rule) { r.To = "{0}" },
		"no placeholder":    func(r *Rule) { r.To = "{name}" },
		"pair up":           func(r *Rule) { r.To = "{1" },
		"stand alone":       func(r *Rule) { r.To = "x{2}" },
		"write {1}":         func(r *Rule) { r.To = "x/+" },
		"nowhere":           func(r *Rule) { r.To = "" },
		"not an action":     func(r *Rule) { r.Action = "drop" },
		"only for":          func(r *Rule) { r.Window = time.Minute },
		"not a window":      func(r *Rule) { r.Action = Downsample },
		"must be a number":  func(r *Rule) { r.Action, r.Window, r.Value = Downsample, time.Second, "json.a > 1" },
		"true or false":     func(r *Rule) { r.When = "topic" },
		"at column":         func(r *Rule) { r.When = "json.a >" },
		"json.FIELD":        func(r *Rule) { r.When = "temp > 1" },
		"\"$env\" is unkno": func(r *Rule) { r.When = "$env.topic == 'a'" },
		"limit is 1024":     func(r *Rule) { r.When = strings.Repeat(" ", 1025) },
		"limit of 128":      func(r *Rule) { r.When = strings.Repeat("1+", 100) + "1 > 0" },
		"cannot call":       func(r *Rule) { r.When = "repeat(payload, 9) == ''" },
		"no methods":        func(r *Rule) { r.When = "json.f()" },
		"no ranges":         func(r *Rule) { r.When = "json.a in 1..9" },
		"only its element":  func(r *Rule) { r.When = "any(json.a, # in json.a)" },
		"hold another":      func(r *Rule) { r.When = "any(json.a, any(#, # > 1))" },
		"written out":       func(r *Rule) { r.When = "topic matches payload" },
		"256 steps":         func(r *Rule) { r.When = "payload not matches '(ab?){200}'" },
	} {
		r := Rule{Filter: "a/+/#", To: "x", Action: Copy}
		change(&r)
		p, err := Compile(r)
		outcome(t, want, "!"+want, p, err)
	}
}

func TestAWindowIsFromASecondTo31Days(t *testing.T) {
	const month, refusal = 31 * 24 * time.Hour, "!from 1s to 31d"
	for window, want := range map[time.Duration]string{
		-time.Second: refusal, 999 * time.Millisecond: refusal, time.Second: "true",
		month: "true", month + time.Millisecond: refusal, time.Duration(math.MaxInt64).Truncate(time.Second): refusal,
	} {
		p, err := Compile(Rule{Filter: "a", To: "b", Action: Downsample, Window: window})
		outcome(t, window.String(), want, p != nil, err)
	}
}

func TestConditionsReadPropertiesAndJSON(t *testing.T) {
	const reading = `{"temp": 31.5, "on": true, "tags": ["a", "b"], "cells": [{"v": 3}, {"v": 5}]}`
	for _, c := range [][3]string{
		{"json.temp > 30 && json.on", reading, "true"},
		{"json.temp > 40", reading, "false"},
		{"'b' in json.tags and any(json.cells, .v == 5)", reading, "true"},
		{"properties.kind == 'alarm' && int(properties['x-n']) == 7 && properties.none == ''", "not JSON", "true"},
		{"levels[1] == 'b' && topic matches '^a/' && device + site == 'pumpmill' && payload == 'on'", "on", "true"},
		{"json.missing", reading, "false"},
		{"(json.a?.b ?? 0) > 1", reading, "false"},
		{"json.missing > 1", reading, "!invalid operation"},
		{"json.temp", reading, "!not true or false"},
		{"json.on", "{", "!not JSON"},
		{"json.on", strings.Repeat(" ", maxInputBytes) + reading, "!at most 65536"},
		{"properties.kind != ''", strings.Repeat(" ", 2*maxInputBytes), "true"},
	} {
		got, err := compiled(t, Rule{Filter: "#", Stream: "s", Action: Copy, When: c[0]}).Takes(input(c[1]))
		outcome(t, c[0], c[2], got, err)
	}
}

func TestRulesAreTakenUpToEachLimitAndRefusedAbove(t *testing.T) {
	text := func(n int) string { return strings.Repeat("x", n) }
	for _, c := range []struct {
		most, far int
		refusal   string
		set       func(r *Rule, n int)
	}{
		{1024, 1 << 20, "!1024", func(r *Rule, n int) { r.Filter = text(n) }},
		{1024, 1 << 20, "!1024", func(r *Rule, n int) { r.To = text(n) }},
		{1024, 1 << 20, "!1024", func(r *Rule, n int) { r.When = "topic == '" + text(n-len("topic == ''")) + "'" }},
		// The name, the operator and the list are terms too.
		{128, 500, "!limit of 128", func(r *Rule, n int) { r.When = "json in [1" + strings.Repeat(",1", n-4) + "]" }},
		// Every pattern has a step to fail and one to match.
		{256, 1000, "!256 steps", func(r *Rule, n int) { r.When = fmt.Sprintf("topic matches 'a{%d}'", n-2) }},
	} {
		for n, want := range map[int]string{c.most: "true", c.most + 1: c.refusal, c.far: c.refusal} {
			r := Rule{Filter: "a", To: "b", Action: Copy}
			c.set(&r, n)
			p, err := Compile(r)
			outcome(t, fmt.Sprint(n, " of ", c.most), want, p != nil, err)
		}
	}
}

func TestAnExpressionReads64KiBOfPayloadOrOfProperties(t *testing.T) {
	for size, want := range map[int]string{64 << 10: "true", 64<<10 + 1: "!at most 65536", 1 << 20: "!at most 65536"} {
		withPayload, withProperties := input(strings.Repeat("x", size)), input("")
		withProperties.Properties = make([]byte, size)
		for when, in := range map[string]*Input{"payload != ''": withPayload, "properties.kind != ''": withProperties} {
			got, err := compiled(t, Rule{Filter: "#", Stream: "s", Action: Copy, When: when}).Takes(in)
			outcome(t, fmt.Sprint(when, " of ", size), want, got, err)
		}
	}
}

func TestAllConditionsShareTheWorkForOneEvent(t *testing.T) {
	if testkit.RanCapped(t, 30) {
		return
	}
	costly := compiled(t, Rule{Filter: "#", Stream: "s", Action: Copy, When: "payload matches '^a{240}'"})
	large, small := input(strings.Repeat("b", maxInputBytes)), input("b")
	for i := range 64 {
		got, err := costly.Takes(large)
		outcome(t, "a large event", map[bool]string{true: "false", false: "!used up"}[i < 4], got, err)
		got, err = costly.Takes(small)
		outcome(t, "a small event", "false", got, err)
	}
}

func TestAConditionPaysForEachTimeThatItRepeatsItsInput(t *testing.T) {
	if testkit.RanCapped(t, 30) {
		return
	}
	for _, when := range []string{
		"any([" + strings.Repeat("payload, ", 50) + "payload], # matches '^a{200}')",
		"(" + strings.Repeat("payload + ", 50) + "payload) matches '^a{200}'",
		"any([payload, payload], (# + # + #) matches '^a{200}')",
	} {
		p := compiled(t, Rule{Filter: "#", Stream: "s", Action: Copy, When: when})
		got, err := p.Takes(input(strings.Repeat("b", maxInputBytes)))
		outcome(t, when, "!too much work", got, err)
		got, err = p.Takes(input("b"))
		outcome(t, when, "false", got, err)
	}
	_, err := Compile(Rule{Filter: "#", Stream: "s", Action: Copy, When: "trim(json.a, json.b) == ''"})
	outcome(t, "trimming by a field", "!written out", 0, err)
}

func TestValuesAreFiniteNumbers(t *testing.T) {
	for _, c := range [][3]string{
		{"", " -21.5\n", "-21.5"},
		{"json.a.b * 2", `{"a": {"b": 4}}`, "8"},
		{"json.a", `{"a": "17"}`, "17"},
		{"len(payload)", "abc", "3"},
		{"json.b", `{"a": 1}`, "!lacks"},
		{"json.a", `{"a": true}`, "!not a number"},
		{"", "", "!not a number"},
		{"", strings.Repeat("0", 500) + "1", "!not a number"},
		{"", "1e250", "1e+250"},
		{"", "-1e250", "-1e+250"},
		{"", "1.001e250", "!not between"},
		{"", "-1e308", "!not between"},
		{"", "NaN", "!not between"},
		{"json / 0", "1", "!not between"},
	} {
		got, err := compiled(t, Rule{Filter: "a", To: "b", Action: Downsample, Window: time.Second, Value: c[0]}).Value(input(c[1]))
		outcome(t, c[0]+" of "+c[1], c[2], got, err)
	}
}

func TestLoopsAreFoundAndChainsAreNot(t *testing.T) {
	for rules, want := range map[string]string{
		"a>a":                       "[0]",
		"#>archive/{1}":             "[0]",
		"a/#>a/x/{1}":               "[0]",
		"a/#>{1}/end":               "[0]",
		"+/t>{1}/t":                 "[0]",
		"a/#>a":                     "[0]",
		"a/+>b/{1} c>d b/#>a/z":     "[0 2]",
		"a>b c>a b>c":               "[0 2 1]",
		"a/+>dev-{1} dev-7>a/x":     "[0 1]",
		"a/#>b/{1}/end b/end>a":     "[0 1]",
		"a/+>dev-{1} other>a/x":     "[]",
		"a/#>b/{1}/end b/+/start>a": "[]",
		"a/#>all/{topic} all/b/#>a": "[]",
		"+/t>{1}/temperature":       "[]",
		"+/t>{topic}/1m":            "[]",
		"legacy/#>{1}":              "[]",
		"a>b b>c a>c":               "[]",
		"x>a a>b b>a":               "[]",
		"#>":                        "[]",
		"a/+>a//{1}":                "[]",
	} {
		var all []*Program
		for rule := range strings.FieldsSeq(rules) {
			filter, to, _ := strings.Cut(rule, ">")
			all = append(all, compiled(t, Rule{Filter: filter, To: to, Stream: "s", Action: Copy}))
		}
		outcome(t, rules, want, Loop(all), nil)
	}
}
