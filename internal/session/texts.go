package session

import (
	"cmp"
	"slices"
	"time"
)

const (
	// unusedFor is how long a text must have gone unused before it makes room for others.
	unusedFor = time.Second
	// shortText is the most that the unnamed statement keeps for its next text to overwrite.
	shortText = 16 << 10
)

// keepText gives the statement a copy of its text, if the budget has room.
func (all *statements) keepText(st *Statement, sql, types []byte) {
	if size := len(sql) + len(types); size > cap(st.text) || cap(st.text) > shortText {
		all.forgetText(st)
		if size == 0 || !all.texts.Take(size) {
			return
		}
		st.text = make([]byte, 0, size)
	}
	st.text = append(append(st.text[:0], sql...), types...)
	st.SQL, st.Types = st.text[:len(sql):len(sql)], st.text[len(sql):]
}

func (all *statements) forgetText(st *Statement) {
	all.texts.Release(cap(st.text))
	st.text, st.SQL, st.Types, st.Bulk = nil, nil, nil, nil // Bulk points into the text
}

// Tidy forgets the texts not used since the last call, largest first, while their memory is wanted.
func (all *statements) Tidy() time.Duration {
	if all.texts.InTheWay() {
		kept := append(all.named.Values(), &all.unnamed)
		slices.SortFunc(kept, func(a, b *Statement) int { return cmp.Compare(cap(b.text), cap(a.text)) })
		inUse := 0
		for _, st := range kept {
			// A short text is not lost for the sake of a long one that is in use.
			if st.used {
				inUse += cap(st.text)
			} else if all.texts.InTheWay() && all.texts.Held()-inUse > shortText {
				all.forgetText(st)
			}
			st.used = false
		}
	}
	if all.texts.Heavy() {
		return unusedFor
	}
	return 0
}

// Release gives back the texts' share of the budget.
func (all *statements) Release() { all.texts.Close() }
