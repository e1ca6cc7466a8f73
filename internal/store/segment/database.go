package segment

import (
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"go.etcd.io/bbolt"
)

// ErrUnsynced marks a failed commit that readers see all the same. To write it
// again would double its exchanges.
var ErrUnsynced = errors.New("a commit may not outlast a power cut")

// A database is bbolt on a live segment, whose file it owns and keeps locked.
type database interface {
	// update commits a change and returns the file's new size. After an error other
	// than ErrUnsynced, the change is not in the file.
	update(change func(*bbolt.Tx) error) (size int64, err error)
	// overwritten reports that another program is known to have written to the file.
	overwritten() bool
	close()
}

func openBolt(file *os.File, sync bool) (*bbolt.DB, error) {
	return bbolt.Open(file.Name(), 0, &bbolt.Options{
		OpenFile: func(string, int, os.FileMode) (*os.File, error) { return file, nil },
		Timeout:  time.Second,
		PageSize: pageSize,
		NoSync:   !sync,
		// The file then grows by what is written to it, and not megabytes ahead.
		NoGrowSync:   true,
		NoStatistics: true,
	})
}

// mapped is a database whose bbolt maps the segment itself, for systems that
// have no file in memory to give a mirror.
type mapped struct {
	file *os.File
	// db is nil after a panic in it.
	db *bbolt.DB
}

func openMapped(file *os.File) (database, error) {
	db, err := openBolt(file, true)
	return &mapped{file, db}, err
}

func (m *mapped) update(change func(*bbolt.Tx) error) (size int64, err error) {
	// bbolt reads its mapped file unchecked. If the disk fails or another program
	// writes there, the process has to live on.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			m.db = nil // its locks may be held for good
			err = fmt.Errorf("%w: %v", ErrGone, cause)
		}
	}()
	id := -1
	commitErr := m.db.Update(func(tx *bbolt.Tx) error {
		id = tx.ID()
		return change(tx)
	})
	err = m.db.View(func(tx *bbolt.Tx) error {
		if size = tx.Size(); commitErr != nil && tx.ID() == id {
			return fmt.Errorf("%w: %w", ErrUnsynced, commitErr)
		}
		return commitErr
	})
	return size, err
}

func (m *mapped) overwritten() bool { return m.db == nil }

func (m *mapped) close() {
	if m.db != nil {
		_ = m.db.Close() // every commit was synced already
	}
	_ = m.file.Close() // bbolt has closed it, unless it panicked
}
