// Package keyset holds the keys and replies of a load in bounded memory,
// spilling to unlinked temporary files when a shared budget runs out.
package keyset

import "sync/atomic"

// Budget is the memory that all sets, spools and statement texts of a process share. It is
// safe for concurrent use.
type Budget struct {
	limit   int64
	tempDir string
	used    atomic.Int64
	texts   atomic.Int64 // the part of used that TextAccounts hold
}

// NewBudget returns a budget of the given size whose users spill to tempDir,
// or to the system's temporary directory if that is empty.
func NewBudget(bytes int64, tempDir string) *Budget {
	return &Budget{limit: bytes, tempDir: tempDir}
}

// Reserve takes n bytes, or takes nothing and reports false.
func (b *Budget) Reserve(n int) bool { return b.reserve(n, 0) }

func (b *Budget) reserve(n int, extra int64) bool {
	for {
		used := b.used.Load()
		if int64(n)+used-extra > b.limit {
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

// So that a load makes progress while others have taken the whole budget, small
// accounts may overdraw it. What they take still counts against larger ones.
const (
	minimum   = 16 << 10  // an account of this size is never refused
	allowance = 256 << 10 // nor is one of this size, while the overdraft lasts
	overdraft = 32 << 20
)

// account is one holder's share of a budget.
type account struct {
	budget   *Budget
	reserved int
}

// cover makes the account pay for total bytes in all. If the budget refuses,
// nothing changes.
func (a *account) cover(total int) bool {
	if total <= max(a.reserved, minimum) {
		a.charge(total)
		return true
	}
	var extra int64
	if total <= allowance {
		extra = overdraft
	}
	if !a.budget.reserve(total-a.reserved, extra) {
		return false
	}
	a.reserved = total
	return true
}

// charge is cover without the right to refuse.
func (a *account) charge(total int) {
	if total != a.reserved {
		a.budget.used.Add(int64(total - a.reserved))
		a.reserved = total
	}
}
