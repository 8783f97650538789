package store

import "testing"

func TestStateHasASixteenthOfTheDiskUpToItsCeiling(t *testing.T) {
	for maxDisk, want := range map[int64]int64{MinDisk: MinDisk / 16, 16<<30 - 16: 1<<30 - 1, 16 << 30: 1 << 30, 32 << 30: 1 << 30, 1 << 60: 1 << 30} {
		if got := sizesFor(maxDisk).state; got != want {
			t.Errorf("a disk of %d bytes has %d for state, want %d", maxDisk, got, want)
		}
	}
}

func TestAGenerationIsAtMost256MiB(t *testing.T) {
	for maxDisk, want := range map[int64]int64{MinDisk: MinDisk / 16, 256<<30 - 1024: 256<<20 - 1, 256 << 30: 256 << 20, 1 << 60: 256 << 20} {
		if got := sizesFor(maxDisk).generation; got != want {
			t.Errorf("a disk of %d bytes has generations of %d, want %d", maxDisk, got, want)
		}
	}
}
