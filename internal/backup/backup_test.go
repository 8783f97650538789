package backup

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"weir/internal/disk"
	"weir/internal/testkit"
)

var check = testkit.NoError

// sample has the three bytes of each of its two files, and whatever more adds.
func sample(t *testing.T, more func(*Writer) error) []byte {
	t.Helper()
	var b bytes.Buffer
	w, err := NewWriter(&b, Manifest{StoreFormat: 1, Node: "a", Bytes: 6})
	check(t, err)
	check(t, w.Add("keys/node.pem", 3, strings.NewReader("key")))
	check(t, w.Add("store/log/1/SEAL", 3, strings.NewReader("log")))
	if more != nil {
		check(t, more(w))
	}
	check(t, w.Finish())
	return b.Bytes()
}

func read(data []byte, use func(*Reader) error) error {
	r, err := NewReader(bytes.NewReader(data))
	if err != nil {
		return err
	}
	return use(r)
}

func restore(data []byte, dir string) error {
	return read(data, func(r *Reader) error { return r.Restore(dir) })
}

func refused(t testing.TB, err error, reason string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), reason) {
		t.Fatalf("got %v, want %q", err, reason)
	}
}

func TestEveryCutAndEveryChangedByteIsNoticed(t *testing.T) {
	whole := sample(t, nil)
	check(t, read(whole, (*Reader).Verify))
	for i := range whole {
		changed := bytes.Clone(whole)
		if changed[i] ^= 0x10; read(changed, (*Reader).Verify) == nil {
			t.Fatalf("a change of byte %d has passed", i)
		}
		if i > 0 {
			refused(t, read(whole[:i], (*Reader).Verify), "cut short")
		}
	}
	refused(t, read(append(whole, 0), (*Reader).Verify), "after its end")
}

func TestOnlyPlainFilesWithinKeysAndStoreAreRestored(t *testing.T) {
	outer := t.TempDir()
	dir := filepath.Join(outer, "data")
	for _, h := range []tar.Header{
		{Name: "../out"}, {Name: "keys/../../../out"}, {Name: filepath.Join(outer, "out")}, {Name: `keys/..\..\out`}, {Name: "api.sock"}, {Name: "keys"},
		{Name: "keys/link", Typeflag: tar.TypeSymlink, Linkname: outer}, {Name: "keys/link", Typeflag: tar.TypeLink, Linkname: "keys/node.pem"},
	} {
		refused(t, restore(sample(t, func(w *Writer) error { return w.archive.WriteHeader(&h) }), dir), "weir did not write it")
	}
	refused(t, restore(sample(t, func(w *Writer) error { return w.begin("keys/node.pem", 0) }), dir), "twice")
	refused(t, restore(sample(t, func(w *Writer) error { return w.Add("keys/more", 1, strings.NewReader("x")) }), dir), "more than its manifest")
	if left, _ := filepath.Glob(filepath.Join(dir, "*")); len(left) > 0 {
		t.Fatalf("the refusals have left %s", left)
	} else if beside, _ := filepath.Glob(filepath.Join(outer, "*")); len(beside) != 1 {
		t.Fatalf("beside the directory are %s", beside)
	}
}

func TestNewerFormatAndLackOfRoomAreRefusedAtOnce(t *testing.T) {
	refused(t, restore(bytes.Replace(sample(t, nil), []byte(`"format": 1`), []byte(`"format": 2`), 1), t.TempDir()), "upgrade weir")
	var huge bytes.Buffer
	_, err := NewWriter(&huge, Manifest{Bytes: 1 << 60})
	check(t, err)
	refused(t, restore(huge.Bytes(), t.TempDir()), "the backup needs")
}

func TestInterruptedRestoreCanBeRepeated(t *testing.T) {
	dir := t.TempDir()
	check(t, os.Mkdir(filepath.Join(dir, "lost+found"), 0o700))
	check(t, os.MkdirAll(filepath.Join(dir, stagingDir, "keys", "node.pem"), 0o700))
	refused(t, CheckFinished(dir), "has not finished")
	lock, err := disk.Lock(filepath.Join(dir, stagingDir, lockFile))
	check(t, err)
	refused(t, restore(sample(t, nil), dir), "another restore")
	check(t, lock.Close())
	check(t, restore(sample(t, nil), dir))
	check(t, CheckFinished(dir))
	if key, err := os.ReadFile(filepath.Join(dir, "keys", "node.pem")); string(key) != "key" {
		t.Fatalf("the key is %q: %v", key, err)
	}
}

func TestZerosAreRestoredWithoutTakingRoom(t *testing.T) {
	page := func(b byte, n int) []byte { return bytes.Repeat([]byte{b}, n) }
	for _, want := range [][]byte{
		nil, page(1, 1), page(1, 64*pageBytes), page(0, 1<<20), slices.Concat(page(1, 5000), page(0, 1<<20), page(2, 5), page(0, 9000), page(3, 1)),
	} {
		f, err := os.Create(filepath.Join(t.TempDir(), "f"))
		check(t, err)
		check(t, errors.Join(new(sparseCopier).copy(f, bytes.NewReader(want)), f.Close()))
		got, err := os.ReadFile(f.Name())
		check(t, err)
		used, err := disk.Usage(f.Name())
		if check(t, err); !bytes.Equal(got, want) || runtime.GOOS == "linux" && used >= 1<<20 {
			t.Fatalf("%d bytes came back as %d, in %d on disk", len(want), len(got), used)
		}
	}
}

func TestNamesAndManifestsAreReadUpToTheirSize(t *testing.T) {
	if testkit.RanCapped(t, 30) {
		return
	}
	named := func(size int) []byte {
		return sample(t, func(w *Writer) error { return w.begin("keys/"+strings.Repeat("x", size-len("keys/")), 0) })
	}
	check(t, restore(named(maxNameBytes), t.TempDir()))
	for _, size := range []int{maxNameBytes + 1, 500_000} {
		err := restore(named(size), t.TempDir())
		if refused(t, err, "weir did not write it"); len(err.Error()) > 1000 {
			t.Errorf("the refusal of a name of %d bytes has %d", size, len(err.Error()))
		}
	}
	const manifest = `{"format": 1}`
	for size, want := range map[int64]error{maxManifestBytes: nil, maxManifestBytes + 1: errForeign, 1 << 32: errForeign} {
		var header bytes.Buffer
		check(t, tar.NewWriter(&header).WriteHeader(&tar.Header{Name: manifestName, Size: size}))
		if _, err := NewReader(io.MultiReader(&header, strings.NewReader(manifest), &endless{text: []byte(" ")})); !errors.Is(err, want) {
			t.Errorf("a manifest of %d bytes: got %v, want %v", size, err, want)
		}
	}
}

// endless repeats a text.
type endless struct{ text, rest []byte }

func (e *endless) Read(p []byte) (int, error) {
	if len(e.rest) == 0 {
		e.rest = e.text
	}
	n := copy(p, e.rest)
	e.rest = e.rest[n:]
	return n, nil
}

// BenchmarkLimitOfFiles verifies a backup whose files never end. It fails as a test would.
func BenchmarkLimitOfFiles(b *testing.B) {
	if testkit.RanCapped(b, 30) {
		return
	}
	var opening, file bytes.Buffer
	w, err := NewWriter(&opening, Manifest{})
	check(b, err)
	check(b, w.archive.Flush())
	check(b, tar.NewWriter(&file).WriteHeader(&tar.Header{Typeflag: tar.TypeReg, Name: "keys/empty"}))
	for b.Loop() {
		r, err := NewReader(io.MultiReader(bytes.NewReader(opening.Bytes()), &endless{text: file.Bytes()}))
		check(b, err)
		refused(b, r.Verify(), "over 10000000 files")
	}
}
