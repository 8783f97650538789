package store

import (
	"cmp"
	"slices"
	"sort"
)

func eventsIn(ranges []Range) (n uint64) {
	for _, r := range ranges {
		n += r.Len()
	}
	return n
}

// merged sorts ranges in place, and joins those that touch.
func merged(ranges []Range) []Range {
	slices.SortFunc(ranges, func(a, b Range) int { return cmp.Compare(a.First, b.First) })
	out := ranges[:0]
	for _, r := range ranges {
		if n := len(out) - 1; n >= 0 && r.First <= out[n].End {
			out[n].End = max(out[n].End, r.End)
		} else {
			out = append(out, r)
		}
	}
	return out
}

// without returns what is left of r by some ranges that are sorted and apart.
func without(r Range, taken []Range) (rest []Range) {
	for _, t := range taken[sort.Search(len(taken), func(i int) bool { return taken[i].End > r.First }):] {
		if t.First >= r.End {
			break
		} else if t.First > r.First {
			rest = append(rest, Range{r.First, t.First})
		}
		r.First = t.End
	}
	if r.Len() > 0 {
		rest = append(rest, r)
	}
	return rest
}

func withoutAll(ranges, taken []Range) (rest []Range) {
	for _, r := range ranges {
		rest = append(rest, without(r, taken)...)
	}
	return rest
}
