package api

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestLongTopicsEndTheTreeEarly(t *testing.T) {
	var root branch
	for i := range 100 {
		root.add(fmt.Sprintf("%s%02d", strings.Repeat("x", 32<<10-2), i), nil, 0, nil)
	}
	var got listing
	if root.list(&got, "name", time.Second); len(got.Branches) != 64 || got.Omitted != 36 {
		t.Errorf("%d branches and %d omitted, want 64 and 36", len(got.Branches), got.Omitted)
	}
}

func TestTreeHas200ChildrenOfABranchAnd2000InAll(t *testing.T) {
	for _, c := range []struct{ branches, children, listed, omitted int }{
		{200, 0, 200, 0}, {10_000, 0, 200, 9800}, {1, 201, 201, 1}, {10, 199, 2000, 0}, {100, 199, 2000, 90},
	} {
		var root branch
		for i := range c.branches {
			name := fmt.Sprint(i)
			root.add(name, nil, 0, nil)
			for j := range c.children {
				root.add(fmt.Sprint(name, "/", j), nil, 0, map[string]bool{name: true})
			}
		}
		var got listing
		if root.list(&got, "name", time.Second); len(got.Branches) != c.listed || got.Omitted != c.omitted {
			t.Errorf("%+v: got %d listed and %d omitted", c, len(got.Branches), got.Omitted)
		}
	}
}

func TestPreviewIsTheFirst200Bytes(t *testing.T) {
	for size, want := range map[int]int{200: 200, 201: 200, 1 << 20: 200} {
		var root branch
		if root.add("a", make([]byte, size), 0, nil); len(*root.children["a"].Preview) != want {
			t.Errorf("of %d bytes, it has %d", size, len(*root.children["a"].Preview))
		}
	}
}
