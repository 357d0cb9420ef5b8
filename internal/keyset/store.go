package keyset

import "cmp"

const (
	// A set of between filterFrom and filterUntil keys drops repeats as they
	// arrive, by way of a hash table of positions, so that a long load with few
	// distinct keys stays small. Outside that range the table costs more than it saves.
	filterFrom  = 1 << 12
	filterUntil = 1 << 15
	filterBits  = 16
	filterCost  = 2 << filterBits

	// restingSize is the most that a set or spool keeps in memory after Rest.
	restingSize = 32 << 10
)

// filter holds 1 + the position of a key, or 0. It is at most half full, and
// a uint16 slot number wraps around it.
type filter [1 << filterBits]uint16

// store is what the two kinds of set have in common.
type store struct {
	account       account
	filter        *filter
	filterAccount account
	runs          runs
	merger        *merger // set by Sort if there are runs
	sorted        bool
	read          int   // keys in memory that Next has returned
	err           error // sticks: a set that lost a key must never seem complete
}

func newStore(b *Budget) store {
	return store{account: account{budget: b}, filterAccount: account{budget: b}, runs: runs{file: tempFile{dir: b.tempDir}}}
}

// adjustFilter is called when the set has grown to n keys.
func (s *store) adjustFilter(n int) {
	switch n {
	case filterFrom:
		if s.filterAccount.cover(filterCost) {
			s.filter = new(filter)
		}
	case filterUntil:
		s.dropFilter()
	}
}

func (s *store) dropFilter() {
	s.filter = nil
	s.filterAccount.charge(0)
}

func (s *store) addError() error {
	s.err = cmp.Or(s.err, errSorted)
	return s.err
}

func (s *store) readError() error {
	if s.err == nil && !s.sorted {
		return errUnsorted
	}
	return s.err
}

// rewind starts reading from the smallest key.
func (s *store) rewind() error {
	s.sorted, s.read = true, 0
	if s.err == nil && len(s.runs.list) > 0 {
		buffer, count := bufferSize, min(len(s.runs.list), fanIn)
		if !s.account.cover(count * buffer) {
			buffer = minimum / fanIn
			s.account.charge(count * buffer)
		}
		s.merger, s.err = s.runs.merge(buffer)
	}
	return s.err
}

func (s *store) close() {
	s.account.charge(0)
	s.dropFilter()
	s.runs.file.close()
	*s = store{err: errClosed}
}
