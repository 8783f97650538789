// Package kv is one Badger instance used as an append-only file of numbered
// records, with a guard around each way in which Badger is known to fail.
// It does not vouch for what it returns: records carry their own checksums.
package kv

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

const (
	// MemtableBytes sizes Badger's write-ahead log, of which two may exist at once.
	MemtableBytes = 4 << 20
	// MaxRecords is the most that one Append holds without padding. Badger limits
	// a transaction to 15% of a memtable, and small records count in full.
	MaxRecords = 560
	// MaxPaddedRecords is the most that one Append may hold. Badger's limit on a
	// transaction's entries is 6,553, chunks included.
	MaxPaddedRecords = 6000

	inlineBytes = 1024
	discardFile = "DISCARD"
)

// RecordsPerAppend is MaxRecords for an instance with a smaller memtable.
func RecordsPerAppend(memtableBytes int64) int {
	return int(MaxRecords * memtableBytes / MemtableBytes)
}

// ErrDamaged reports files that Badger cannot make sense of, as opposed to a
// shortage that may pass.
var ErrDamaged = errors.New("damaged")

// DB is an open instance. One goroutine may append while others scan.
type DB struct {
	db      *badger.DB
	faults  *faultLatch
	watcher fileWatcher

	memtableRoom, valueLogRoom reservation
}

// Create makes a new, writable instance in dir. No Append may exceed
// fileBytes, or twice that for the first: Badger would remap its value log
// under the feet of readers. memtableBytes is at most MemtableBytes.
func Create(dir string, fileBytes, memtableBytes int64) (*DB, error) {
	// Badger ends the process if it cannot make this one.
	if err := os.WriteFile(filepath.Join(dir, discardFile), nil, 0o600); err != nil {
		return nil, err
	}
	db, err := open(settings(dir).WithValueLogFileSize(fileBytes).WithMemTableSize(memtableBytes))
	if err != nil && mentions(err, syscall.ENOSPC) {
		return nil, fmt.Errorf("%w (%w)", syscall.ENOSPC, err)
	} else if err != nil {
		return nil, err
	}
	db.watcher = fileWatcher{dir: dir}
	if err := db.watcher.adoptNewFiles(); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// OpenSealed opens a cleanly closed instance for reading. A writable open
// would cut the value log short at the first flipped bit.
func OpenSealed(dir string) (*DB, error) {
	return openExisting(settings(dir).WithReadOnly(true))
}

// Needless reports whether a closed instance can do without a file. Badger's
// statistics for garbage collection, which never runs, are a sparse megabyte.
func Needless(name string) bool { return name == discardFile }

func settings(dir string) badger.Options {
	return badger.DefaultOptions(dir).
		WithSyncWrites(true).
		WithMemTableSize(MemtableBytes).
		WithNumMemtables(1).
		WithValueThreshold(inlineBytes).
		WithValueLogFileSize(1 << 20).
		// Keys only ascend and nothing is deleted, so compaction would
		// rewrite the tables for no gain.
		WithNumCompactors(0).
		WithNumLevelZeroTablesStall(1 << 16).
		WithBloomFalsePositive(0).
		WithCompression(options.None).
		WithBlockCacheSize(0).
		WithMetricsEnabled(false).
		WithDetectConflicts(false).
		WithChecksumVerificationMode(options.OnBlockRead).
		// The store holds one lock over all its instances.
		WithBypassLockGuard(true)
}

func open(opts badger.Options) (*DB, error) {
	faults := new(faultLatch)
	db, err := badger.Open(opts.WithLogger(faults))
	if err != nil {
		return nil, err
	}
	return &DB{db: db, faults: faults}, nil
}

func openExisting(opts badger.Options) (db *DB, err error) {
	defer catch(&err)
	if err = checkTableFooters(opts.WithLogger(nil)); err == nil {
		db, err = open(opts)
	}
	if err != nil && !isShortage(err) {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return db, err
}

func isShortage(err error) bool {
	return mentions(err, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENOSPC, syscall.EDQUOT, syscall.EACCES, syscall.EPERM, syscall.EROFS)
}

// mentions goes by the text, because Badger flattens the errors that it wraps.
func mentions(err error, errnos ...syscall.Errno) bool {
	return slices.ContainsFunc(errnos, func(errno syscall.Errno) bool { return strings.Contains(err.Error(), errno.Error()) })
}

// catch turns the panics that Badger raises on impossible lengths into ErrDamaged.
func catch(err *error) {
	if r := recover(); r != nil {
		*err = fmt.Errorf("%w: %v", ErrDamaged, r)
	}
}

// Close releases the instance. A writable one can then be opened with OpenSealed.
func (db *DB) Close() error { return db.db.Close() }

// faultLatch is Badger's logger. Badger reports a failed value-log sync or
// table flush only there, and lets the commit succeed.
type faultLatch struct{ first atomic.Pointer[error] }

func (l *faultLatch) Errorf(format string, args ...any) {
	// A failed read also comes back as an empty value, which fails its checksum.
	for _, read := range []string{"Unable to read", "Invalid read", "Key: "} {
		if strings.HasPrefix(format, read) {
			return
		}
	}
	err := errors.New(strings.TrimSpace(fmt.Sprintf(format, args...)))
	// Badger would go on to commit a pointer to values that are not on disk, beside the state that
	// says they have been stored, and their publisher's resend would be taken for a repeat.
	// This call is the only chance to stop it, and no error can be returned from it.
	if strings.HasPrefix(format, "Error while curlf sync") {
		panic(fmt.Sprintf("the disk has failed to sync, and nothing of that commit was acknowledged (%v)\ncheck the disk, and start weir again", err))
	}
	l.first.CompareAndSwap(nil, &err)
}

func (*faultLatch) Warningf(string, ...any) {}
func (*faultLatch) Infof(string, ...any)    {}
func (*faultLatch) Debugf(string, ...any)   {}

func (l *faultLatch) err() error {
	if err := l.first.Load(); err != nil {
		return *err
	}
	return nil
}
