package check

import (
	"cmp"
	"encoding/binary"
	"slices"

	"pgsluice/internal/engine/driver"
	"pgsluice/rewrite/checksql"
)

// member is a key of a chunk, in binary, and its group.
type member struct {
	position int
	values   [][]byte
	group    uint64
}

// findMissingByGroup is findMissing for a parent with many partitions.
func (c *Check) findMissingByGroup(keys *chunk, grouping *checksql.Grouping) error {
	members := make([]member, 0, keys.count)
	columns := len(keys.columns)
	c.Driver.Then(func() error {
		if len(members) != keys.count {
			return c.Driver.FailWith(driver.ErrRowsMissing)
		}
		slices.SortStableFunc(members, func(a, b member) int { return cmp.Compare(a.group, b.group) })
		for len(members) > 0 {
			size := 1
			for size < min(len(members), grouping.Size) && members[size].group == members[0].group {
				size++
			}
			if err := c.lookUpGroup(keys, grouping, members[:size]); err != nil {
				return err
			}
			members = members[size:]
		}
		c.Driver.Then(func() error { // a short count has queued its list of misses only now
			c.Driver.Then(keys.noteMissing)
			return nil
		})
		return nil
	})
	return c.step(driver.Statement{SQL: grouping.SQL, Arguments: c.Keys.arguments(keys), Binary: true, OnRow: func(row [][]byte) {
		members = append(members, member{position: positionIn(row), values: driver.CloneValues(row[1 : 1+columns]), group: remainder(row[1+columns:], grouping.Modulus)})
	}})
}

func (c *Check) lookUpGroup(keys *chunk, grouping *checksql.Grouping, members []member) error {
	plan, key, group := c.Keys.plan, keys.set.key, newChunk(keys.set)
	for _, m := range members {
		group.add(m.values)
	}
	arguments := group.arguments(plan, key.Columns, checksql.Binary)
	listMisses := func() error {
		return c.step(driver.Statement{SQL: key.GroupSQL(c.skipLocked), Arguments: arguments, Binary: true, OnRow: func(row [][]byte) {
			keys.missing = append(keys.missing, members[positionIn(row)].position)
		}})
	}
	if !grouping.Counted {
		return listMisses()
	}
	return c.countOr(key.CountSQL(checksql.Binary, c.skipLocked), arguments, len(members), listMisses)
}

// positionIn reads the ordinality at the start of a row, as counted from 0.
func positionIn(row [][]byte) int { return int(binary.BigEndian.Uint64(row[0])) - 1 }

// remainder picks a hash partition as compute_partition_hash_value does.
func remainder(hashes [][]byte, modulus uint64) uint64 {
	if len(hashes) == 0 {
		return 0
	}
	var combined uint64
	for _, hash := range hashes {
		combined ^= binary.BigEndian.Uint64(hash) - checksql.HashOffset + 0x49a0f4dd15e5a8e3 + combined<<54 + combined>>7
	}
	return combined % modulus
}
