package mesh

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"slices"
	"testing"

	"weir/internal/registry"
	"weir/internal/testkit"
)

func TestANodeDialsOnlySoManyOthers(t *testing.T) {
	if testkit.RanCapped(t, 60) {
		return
	}
	simulate(t, func(w *world) {
		site := w.box("site")
		site.joining.Lock()
		defer site.joining.Unlock()
		for i := range 10 * 32 {
			inv := *sampleInvitation
			inv.key = make(ed25519.PublicKey, ed25519.PublicKeySize)
			inv.key[0], inv.key[1] = byte(i), byte(i>>8)
			_, err := site.addContact(&inv, nil)
			if i < 32 {
				check(w.T, err)
			} else {
				equal(w.T, "one too many is refused", errors.Is(err, registry.ErrInvalid), true)
			}
		}
	})
}

func TestAnInvitationNamesOnlyTheFirstHosts(t *testing.T) {
	if testkit.RanCapped(t, 30) {
		return
	}
	const limit = 16
	for _, hosts := range []int{limit - 1, limit, 4 * limit, 1000 * limit} {
		inv := *sampleInvitation
		inv.addresses = nil
		for i := range hosts {
			inv.addresses = append(inv.addresses, fmt.Sprintf("%0253d:7443", i)) // the longest name of a host
		}
		parsed, err := ParseInvitation(inv.token())
		check(t, err)
		equal(t, "it names the first", slices.Equal(parsed.addresses, inv.addresses[:min(hosts, limit)]), true)
	}
}
