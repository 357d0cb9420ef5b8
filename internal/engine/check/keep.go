package check

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"

	"pgsluice/internal/keyset"
	"pgsluice/rewrite/checksql"
)

func (s *keySet) mustBeKept() bool { return s.key.Deferrable && s.needed && !s.key.Gone() }

// Keepable returns an empty collection for the load's deferrable keys, or nil if no row needs one.
func (k *Keys) Keepable() *Keys {
	plan := k.plan.Only(func(key *checksql.Key) bool {
		return k.sets[slices.Index(k.plan.Keys, key)].mustBeKept()
	})
	if len(plan.Keys) == 0 {
		return nil
	}
	return &Keys{plan: plan, budget: k.budget, form: k.form}
}

// CanTake reports whether the keys of another such collection can be added to these.
func (k *Keys) CanTake(other *Keys) bool {
	sorted := func(s *keySet) bool { return s.sorted }
	return !slices.ContainsFunc(k.sets, sorted) && k.form == other.form &&
		slices.EqualFunc(k.plan.Keys, other.plan.Keys, func(a, b *checksql.Key) bool {
			return k.plan.Definition(a) == other.plan.Definition(b) && maps.Equal(a.Leaves, b.Leaves)
		})
}

// Take adds a load's deferrable keys, and gives back most of their memory while they wait.
func (k *Keys) Take(loaded *Keys) error {
	err, taken := loaded.err, 0
	k.rows += loaded.rows
	for i, set := range loaded.sets {
		if !set.mustBeKept() {
			continue
		}
		if taken == len(k.sets) {
			k.sets = append(k.sets, newKeySet(k.plan, k.plan.Keys[taken], k.budget))
			if !set.sorted { // changing places spares a copy
				k.sets[taken], loaded.sets[i] = set, k.sets[taken]
				set.plan, set.key, set.proved = k.plan, k.plan.Keys[taken], nil
			}
		}
		if k.sets[taken] != set {
			err = errors.Join(err, k.sets[taken].absorb(set, loaded.rows))
		}
		err = errors.Join(err, k.sets[taken].rest())
		taken++
	}
	return err
}

// AddPlaces adds the ctid of each row that needs a deferrable key's check, as a number. It reports false for COPY data, which has none.
func (k *Keys) AddPlaces(places *keyset.Ints) (known bool, err error) {
	var number [8]byte
	reader := k.log.reader()
	needsCheck := func(s *keySet) bool { return s.mustBeKept() && s.demand(&reader.row) != needsNothing }
	for err == nil && reader.next() {
		if reader.row.leaf == 0 {
			return false, nil
		}
		if slices.ContainsFunc(k.sets, needsCheck) {
			copy(number[2:], reader.row.place[:])
			err = places.Add(int64(binary.BigEndian.Uint64(number[:])))
		}
	}
	return true, errors.Join(err, reader.err, places.Rest())
}
