package test

import (
	"errors"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"weir/internal/registry"
	"weir/store"
)

// declaredTables returns the file that declares each table of state.
func declaredTables(t *testing.T) map[store.Table]string {
	declaration, tables := regexp.MustCompile(`[ \t](?:store\.)?Table += "(.+?)"`), map[store.Table]string{}
	check(t, filepath.WalkDir("..", func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			for _, found := range declaration.FindAllStringSubmatch(loaded(t, path), -1) {
				tables[store.Table(found[1])] = path
			}
		}
		return err
	}))
	return tables
}

// archivedStores unpacks every archive, and returns the store of each of their nodes.
func archivedStores(t *testing.T) (dirs []string) {
	glob := func(pattern string) []string {
		paths, err := filepath.Glob(pattern)
		check(t, err)
		return paths
	}
	for _, archive := range append(glob("testdata/stored/*.tar.gz"), glob("testdata/stored/mesh/*.tar.gz")...) {
		dirs = append(dirs, glob(filepath.Join(copyOf(t, archive).dir, "*", "store"))...)
	}
	return dirs
}

func TestEveryTableOfStateIsInAnArchive(t *testing.T) {
	t.Parallel()
	missing := declaredTables(t)
	equal(t, "the registry's table is among those declared", missing["registry"] != "", true)
	for _, dir := range archivedStores(t) {
		stored, err := store.Inspect(dir)
		check(t, err)
		for table := range missing {
			for range stored.State(table) {
				delete(missing, table)
			}
		}
		check(t, stored.Close())
	}
	for table, file := range missing {
		t.Errorf("no archive has the table %q of %s: record one, as docs/contributing.md tells", table, file)
	}
}

// A lost change can leave any record without those that it refers to. The registry has the node's own name, which it cannot do without.
func TestNodeStartsWithoutAnyOneTableButTheRegistry(t *testing.T) {
	t.Parallel()
	check(t, holdNowhere())
	for table := range declaredTables(t) {
		if table == "registry" || strings.HasPrefix(string(table), "store.") {
			continue
		}
		t.Run(string(table), func(t *testing.T) {
			dir := filepath.Join(copyOf(t, "testdata/stored/format1.tar.gz").dir, "hub")
			key, err := registry.LoadKey(filepath.Join(dir, "keys"))
			check(t, err)
			stored, err := store.Open(store.Options{Dir: filepath.Join(dir, "store"), Node: key.ID, MaxDisk: 128e6})
			check(t, err)
			var deletions []store.Change
			for key := range stored.State(table) {
				deletions = append(deletions, store.Change{Table: table, Key: key})
			}
			check(t, errors.Join(stored.Apply(deletions...), stored.Close()))
			if len(deletions) > 0 {
				hub := newNodeIn(t, dir, "--max-disk", "128MB", "--retention", "off")
				hub.run("pub probe after").succeeds()
				equal(t, "what it has stored since", hub.payloadsOn("probe"), "after\n")
				hub.stop()
			}
		})
	}
}
