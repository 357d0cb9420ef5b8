package check

import (
	"pgsluice/internal/keyset"
	"pgsluice/rewrite/checksql"
)

const (
	maxProvedKeys = 1 << 17
	provedKeyCost = 48 // in a map, beyond the key's own bytes
)

// Proved holds, for each key of a plan, values whose parents the transaction has locked. It keeps as many as the budget allows.
type Proved []*provedKeys

// SkipProved leaves out of the sets the values that a run has proved already. Those of a deferred key never are.
func (k *Keys) SkipProved(proved *Proved, defers func(*checksql.Key) bool) {
	for i, set := range k.sets {
		if i == len(*proved) {
			*proved = append(*proved, &provedKeys{budget: k.budget})
		}
		if !defers(set.key) {
			set.proved = (*proved)[i]
		}
	}
}

// RememberProved adds to those, once the check has passed.
func (k *Keys) RememberProved() {
	for _, set := range k.liveSets() {
		if set.proved != nil && !set.hasMisses() {
			set.proved.addAll(set, k.rows)
		}
	}
}

// Close gives back the memory.
func (p Proved) Close() {
	for _, keys := range p {
		keys.budget.Release(keys.reserved)
		keys.keys, keys.reserved = nil, 0
	}
}

type provedKeys struct {
	keys     map[string]struct{}
	budget   *keyset.Budget
	reserved int
	encoded  []byte
}

func (p *provedKeys) has(key [][]byte) bool {
	if p == nil || p.keys == nil {
		return false
	}
	p.encoded = appendKey(p.encoded[:0], key)
	_, found := p.keys[string(p.encoded)]
	return found
}

// add reports whether the key is new, and keeps it if there is room.
func (p *provedKeys) add(key [][]byte) bool {
	p.encoded = appendKey(p.encoded[:0], key)
	if _, found := p.keys[string(p.encoded)]; found {
		return false
	}
	if cost := len(p.encoded) + provedKeyCost; len(p.keys) < maxProvedKeys && p.budget.Reserve(cost) {
		if p.reserved += cost; p.keys == nil {
			p.keys = map[string]struct{}{}
		}
		p.keys[string(p.encoded)] = struct{}{}
	}
	return true
}

func (p *provedKeys) addAll(set *keySet, rows int64) {
	for err := set.sort(); err == nil && len(p.keys) < maxProvedKeys; {
		var keys *chunk
		if keys, err = set.next(smallWindow, rows); err != nil || keys.count == 0 {
			return
		}
		keys.each(func(_ int, key [][]byte) { p.add(key) })
	}
}
