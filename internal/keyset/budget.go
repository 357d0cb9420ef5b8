// Package keyset holds the keys and statements of a load in bounded memory,
// spilling to unlinked temporary files when a shared budget runs out.
package keyset

import "sync/atomic"

// Budget is the memory that all sets and spools of a process share. It is
// safe for concurrent use.
type Budget struct {
	limit   int64
	tempDir string
	used    atomic.Int64
}

// NewBudget returns a budget of the given size whose users spill to tempDir,
// or to the system's temporary directory if that is empty.
func NewBudget(bytes int64, tempDir string) *Budget {
	return &Budget{limit: bytes, tempDir: tempDir}
}

// Reserve takes n bytes, or takes nothing and reports false.
func (b *Budget) Reserve(n int) bool {
	for {
		used := b.used.Load()
		if int64(n) > b.limit-used {
			return false
		}
		if b.used.CompareAndSwap(used, used+int64(n)) {
			return true
		}
	}
}

// Release returns n reserved bytes.
func (b *Budget) Release(n int) { b.used.Add(-int64(n)) }

// Used returns the bytes now reserved.
func (b *Budget) Used() int64 { return b.used.Load() }

// allowance is the memory that each set or spool may hold without asking, so
// that a load makes progress while others have taken the whole budget.
const allowance = 256 << 10

// account is one set's or spool's share of a budget.
type account struct {
	budget   *Budget
	reserved int
}

// cover makes the account pay for total bytes in all. If the budget refuses,
// nothing changes.
func (a *account) cover(total int) bool {
	need := max(total-allowance, 0)
	switch {
	case need > a.reserved && !a.budget.Reserve(need-a.reserved):
		return false
	case need < a.reserved:
		a.budget.Release(a.reserved - need)
	}
	a.reserved = need
	return true
}
