package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"weir/internal/units"
	"weir/store"
)

// systemConfig is the file that the packages install.
const systemConfig = "/etc/weir/weir.toml"

// checkedSetting is one that the file or a variable gives.
type checkedSetting struct {
	Name   string `json:"name"`
	Value  string `json:"value"`
	Source string `json:"source"`
}

func newConfig() *cobra.Command {
	cmd := &cobra.Command{
		Use: "check [FILE]", Short: "Check a configuration file, and show what it sets", Args: cobra.MaximumNArgs(1),
		Long: "Check a configuration file and the WEIR_* variables as `weir serve` would read them, and start nothing.\n" +
			"FILE is by default that of --config, or else " + systemConfig + ". It may be UTF-8, or UTF-16 with a byte-order mark.\n" +
			"It loads the TLS certificate, but does not try the ports or the disk. It names each mistake, and then exits with 1.",
		PersistentPreRunE: readsOwnSettings,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = run(func(_ context.Context, args []string) error {
		if len(args) == 1 && args[0] == "" {
			return usagef("FILE is empty")
		}
		path := cmp.Or(append(args, cmd.Flag("config").Value.String(), os.Getenv("WEIR_CONFIG"), systemConfig)...)
		s, err := loadServeSettings([]string{"--config", path})
		if err := errors.Join(err, s.checkPacketSize(), s.checkCertificate()); err != nil {
			return err
		}
		return show(*asJSON, s.given(), func(t *table, given []checkedSetting) {
			t.row(path + " is valid")
			for _, one := range given {
				t.row(one.Name, one.Value, one.Source)
			}
		})
	})
	return group("config", "Check the settings of a node", cmd)
}

// readsOwnSettings takes the place of applySettings.
func readsOwnSettings(*cobra.Command, []string) error { return nil }

// checkPacketSize foresees the broker's refusal, where the disk's size is stated.
func (s *serveSettings) checkPacketSize() error {
	if c := &s.node; c.MaxDiskBytes >= store.MinDisk && int64(c.MaxPacketBytes) >= c.MaxDiskBytes/8 {
		return fmt.Errorf("%s: packets of %s do not fit a max-disk of %s: raise that to nine times the packet size",
			s.sources["max-packet-size"], units.Size(int64(c.MaxPacketBytes)), units.Size(c.MaxDiskBytes))
	}
	return nil
}

func (s *serveSettings) checkCertificate() error {
	if s.node.TLSCert == "" || s.node.TLSKey == "" {
		return nil
	}
	if _, err := tls.LoadX509KeyPair(s.node.TLSCert, s.node.TLSKey); err != nil {
		return fmt.Errorf("%s: cannot use the certificate in %s with the key in %s: %w", s.sources["tls-cert"], s.node.TLSCert, s.node.TLSKey, err)
	}
	return nil
}

func (s *serveSettings) given() []checkedSetting {
	given := []checkedSetting{}
	s.all.VisitAll(func(f *pflag.Flag) {
		one := checkedSetting{f.Name, f.Value.String(), s.sources[f.Name]}
		if f.Name == "join" || f.Name == "token" || f.Name == "jetstream-token" || f.Name == "jetstream" && strings.Contains(one.Value, "@") {
			one.Value = "(secret)"
		}
		if one.Source != "" {
			given = append(given, one)
		}
	})
	return given
}
