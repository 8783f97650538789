package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"weir/internal/testkit"
)

func TestFlagsAreTakenUpToTheirLimitAndRefusedAbove(t *testing.T) {
	for _, c := range []struct {
		command             func(*target) *cobra.Command
		flag, most, refusal string
		over                []string
	}{
		{newGroupConsume, "parallel", "100", "1 to 100", []string{"101", "99999999999999999999"}},
		{newBench, "size", "32MiB", "32MiB", []string{"33554433", "1GiB"}},
		{newPub, "ttl", "4294967295s", "136 years", []string{"4294967296s", "60000d"}},
	} {
		flags := c.command(new(target)).Flags()
		testkit.NoError(t, flags.Set(c.flag, c.most))
		for _, over := range c.over {
			if err := flags.Set(c.flag, over); err == nil || !strings.Contains(strings.SplitN(err.Error(), "flag: ", 2)[1], c.refusal) {
				t.Errorf("--%s %s: %v", c.flag, over, err)
			}
		}
	}
}

func TestInputFileMayHave256KiB(t *testing.T) {
	const refusal = "it is over the limit of 262 kB"
	for size, want := range map[int]string{256 << 10: "<nil>", 256<<10 + 1: refusal, 16 << 20: refusal} {
		from := strings.NewReader(strings.Repeat("x", size))
		_, err := readBounded(from, "it")
		testkit.Equal(t, fmt.Sprint(size, " bytes"), fmt.Sprint(err), want)
		testkit.Equal(t, "what was read of them", size-from.Len(), min(size, 256<<10+1))
	}
}
