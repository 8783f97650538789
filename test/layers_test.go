package test

import (
	"slices"
	"strings"
	"testing"
)

// layers is top down. A package may import its own tree and the layers below. Whatever is not named is at the bottom.
var layers = []string{"test", "cmd/weir", "tui", "node", "firmware-config", "internal/inventory", "kafka", "mqtt", "mesh", "internal/stream", "internal/auth", "internal/registry", "internal/storetest", "store"}

func within(pkg, tree string) bool { return pkg == tree || strings.HasPrefix(pkg, tree+"/") }

func layerOf(pkg string) int {
	if i := slices.IndexFunc(layers, func(layer string) bool { return within(pkg, "weir/"+layer) }); i >= 0 {
		return i
	}
	return len(layers)
}

func TestImportsPointDown(t *testing.T) {
	t.Parallel()
	listing := command(t, "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "weir/...").succeeds()
	contains(t, listing, "weir/store ")
	for line := range strings.Lines(listing) {
		fields := strings.Fields(line)
		for _, imported := range fields[1:] {
			switch pkg := fields[0]; {
			case strings.Contains(imported, "dgraph-io/badger") && !within(pkg, "weir/store"):
				t.Errorf("%s imports Badger, which only the store may", pkg)
			case !within(imported, "weir"):
			case layerOf(imported) < layerOf(pkg):
				t.Errorf("%s imports %s, which is above it", pkg, imported)
			case (pkg == "weir/tui" || pkg == "weir/node/api/client") && imported != "weir/node/api/client" && layerOf(imported) < len(layers):
				t.Errorf("%s imports %s, but is a client of the API", pkg, imported)
			}
		}
	}
}

func TestBinaryHasNothingThatIsOnlyForTests(t *testing.T) {
	t.Parallel()
	listing := command(t, "go", "list", "-deps", "weir/cmd/weir").succeeds()
	contains(t, listing, "weir/store\n")
	for pkg := range strings.FieldsSeq(listing) {
		for _, tree := range []string{"weir/internal/natstest", "weir/internal/storetest", "weir/internal/testkit", "weir/test", "github.com/nats-io/nats-server"} {
			if within(pkg, tree) {
				t.Errorf("the binary imports %s", pkg)
			}
		}
	}
}
