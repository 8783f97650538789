package main

import (
	"flag"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"weir/internal/testkit"
)

// surfaceFile lists what users may rely on, sorted, one fact a line. It is only ever added to.
const surfaceFile = "testdata/surface.txt"

var (
	record = flag.Bool("record", false, "add what is new to "+surfaceFile)
	check  = testkit.NoError
)

// surface is a set of facts.
type surface map[string]bool

func (s surface) add(words ...string) { s[strings.Join(words, " ")] = true }

func (s surface) without(other surface) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s)), func(fact string) bool { return other[fact] })
}

func TestWhatUsersRelyOnIsOnlyAddedTo(t *testing.T) {
	text, err := os.ReadFile(surfaceFile)
	check(t, err)
	recorded, present := surface{}, surface{}
	for line := range strings.Lines(string(text)) {
		recorded.add(strings.TrimSpace(line))
	}
	present.addCommands()
	present.addGo(t)
	present.addRoutes(t)

	if gone := recorded.without(present); len(gone) > 0 {
		t.Errorf("users rely on these, which are gone or changed:\n%s", strings.Join(gone, "\n"))
	}
	if added := present.without(recorded); len(added) > 0 && (!*record || t.Failed()) {
		t.Errorf("these are new:\n%s\nif they are to stay for good, run `go test ./cmd/weir -run RelyOn -record`", strings.Join(added, "\n"))
	} else if len(added) > 0 {
		check(t, os.WriteFile(surfaceFile, []byte(strings.Join(present.without(nil), "\n")+"\n"), 0o644))
	}
}

// addCommands lists each command's flags with those that it inherits, so it does not matter where one is defined.
func (s surface) addCommands() {
	for _, cmd := range everyCommand(newRoot()) {
		path := cmd.CommandPath()
		s.add("command", path)
		for _, alias := range cmd.Aliases {
			s.add("command", path, "alias", alias)
		}
		addFlag := func(f *pflag.Flag) {
			if f.NoOptDefVal == "" {
				s.add("flag", path, "--"+f.Name, "VALUE")
			} else {
				s.add("flag", path, "--"+f.Name)
			}
			if f.Shorthand != "" {
				s.add("flag", path, "-"+f.Shorthand, "for", "--"+f.Name)
			}
		}
		cmd.InheritedFlags().VisitAll(addFlag)
		cmd.LocalFlags().VisitAll(addFlag)
	}
}
