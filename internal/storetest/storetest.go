// Package storetest readies a test process for stores that run under testing/synctest.
package storetest

import (
	"errors"
	"log"
	"os"
	"testing"

	"weir/store"
)

// Main is a package's TestMain. All stores share a compressor and a decompressor, whose
// channels would belong to the bubble that used them first, so it has them made outside any.
func Main(m *testing.M) {
	if err := useCodecs(); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// useCodecs opens a store twice, so that it reads from disk what it has compressed.
func useCodecs() error {
	dir, err := os.MkdirTemp("", "weir-test-")
	for i := 0; i < 2 && err == nil; i++ {
		var st *store.Store
		if st, err = store.Open(store.Options{Dir: dir, MaxDisk: store.MinDisk}); err == nil {
			_, err = st.Read(store.Query{})
			err = errors.Join(err, st.Submit(store.Write{Entries: []store.Entry{{Event: store.Event{Payload: make([]byte, 4096)}}}}), st.Close())
		}
	}
	return errors.Join(err, os.RemoveAll(dir))
}
