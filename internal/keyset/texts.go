package keyset

const (
	// No large text is kept once all texts hold this fraction of the budget.
	newTextShare = 2
	// Unused texts are forgotten while all texts hold more than this fraction of it.
	idleTextShare = 8
)

// TextAccount pays for the statement texts that one connection keeps. It is not safe for concurrent use.
type TextAccount struct{ account account }

// NewTextAccount returns an empty account, which the caller must Close.
func NewTextAccount(b *Budget) TextAccount { return TextAccount{account{budget: b}} }

// Take pays for n more bytes, or reports false.
func (t *TextAccount) Take(n int) bool {
	b, total := t.account.budget, t.account.reserved+n
	if total > allowance && b.texts.Load()+int64(n) > b.limit/newTextShare || !t.account.cover(total) {
		return false
	}
	b.texts.Add(int64(n))
	return true
}

// Release gives back n bytes.
func (t *TextAccount) Release(n int) {
	if n > 0 {
		t.account.charge(t.account.reserved - n)
		t.account.budget.texts.Add(int64(-n))
	}
}

// Held returns the bytes paid for.
func (t *TextAccount) Held() int { return t.account.reserved }

// Heavy reports whether the account holds more than any connection may.
func (t *TextAccount) Heavy() bool { return t.account.reserved > minimum }

// InTheWay reports whether texts that are not in use should be forgotten.
func (t *TextAccount) InTheWay() bool {
	b := t.account.budget
	return t.Heavy() && b.texts.Load() > b.limit/idleTextShare
}

// Close gives back everything.
func (t *TextAccount) Close() { t.Release(t.Held()) }
