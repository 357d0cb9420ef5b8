package upsert

import (
	"cmp"
	"fmt"
	"slices"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/reason"
)

// Routing saves one pg_inherits lookup per leaf index and level, the root's
// included. It costs a Bind per level, and a savepoint inside BEGIN. These are
// those costs, and a margin, counted in lookups.
const (
	lookupsPerRoute     = 6
	lookupsPerLevel     = 2
	lookupsPerSavepoint = 6
)

// JudgeNeed declines a table into which nobody can upsert, so that nothing else about it counts as an obstacle.
func JudgeNeed(tree []catalog.Partition) *reason.Decline {
	if len(tree) > 0 && !slices.ContainsFunc(tree[0].Indexes, isArbiter) {
		return reason.UpsertNoUniqueIndex.Because("")
	}
	return nil
}

// JudgeTable says why no upsert into a table would be routed, or returns
// nil if those into at least one leaf would. It takes what catalog.PartitionTree returns.
func JudgeTable(tree []catalog.Partition) *reason.Decline {
	paths := make(map[uint32][]*catalog.Partition, len(tree))
	var first *reason.Decline
	for i := range tree {
		p := &tree[i]
		paths[p.OID] = append(slices.Clip(paths[p.Parent]), p)
		if p.Partitioned() {
			continue
		}
		decline := JudgeLeaf(paths[p.OID], false)
		if decline == nil {
			return nil
		}
		if first == nil || first.Reason == reason.UpsertDefaultPartition {
			first = decline
		}
	}
	return cmp.Or(first, reason.UpsertNoPartitions.Because(""))
}

// JudgeLeaf says why upserts would not be routed to the leaf at the end of
// a path from the root, or returns nil. inBlock means inside BEGIN.
func JudgeLeaf(path []*catalog.Partition, inBlock bool) *reason.Decline {
	root, leaf := path[0], path[len(path)-1]
	if !root.Partitioned() || root.Parent != 0 {
		return reason.UpsertTarget.Because(root.Name + " is not the root of a partition tree")
	}
	for i, p := range path {
		if decline := judgeLevel(p); decline != nil {
			return decline
		}
		if i > 0 && !sameArbiters(path[i-1], p) {
			return reason.UpsertIndexes.Because(p.Name + " differs from " + path[i-1].Name)
		}
	}
	switch {
	case leaf.Access != root.Access:
		return reason.UpsertGrants.Because(leaf.Name + " differs from " + root.Name)
	case leaf.Layout != root.Layout || root.OwnIdentity:
		return reason.UpsertColumns.Because(leaf.Name + " differs from " + root.Name)
	case !slices.ContainsFunc(root.Indexes, isArbiter):
		return reason.UpsertRootNotUnique.Because(root.Name + " has no unique index")
	case !RoutingPays(len(leaf.Indexes), len(path)-1, inBlock):
		return reason.UpsertLittleGain.Because(fmt.Sprintf("indexes on %s: %d; levels: %d", leaf.Name, len(leaf.Indexes), len(path)-1))
	}
	return nil
}

// RoutingPays reports whether routing to a leaf saves clearly more than it costs.
func RoutingPays(indexes, depth int, inBlock bool) bool {
	cost := lookupsPerRoute + lookupsPerLevel*depth
	if inBlock {
		cost += lookupsPerSavepoint
	}
	return indexes*(depth+1) >= cost
}

func judgeLevel(p *catalog.Partition) *reason.Decline {
	switch {
	case p.Temporary:
		return reason.UpsertOddPartition.Because(p.Name + " is temporary")
	case p.Detaching:
		return reason.UpsertOddPartition.Because(p.Name + " is being detached")
	case !p.Partitioned() && p.Kind != "r":
		return reason.UpsertOddPartition.Because(p.Name + " is a foreign table")
	case p.Partitioned() && !p.RoutableKey():
		return reason.UpsertPartitionKey.Because("the key of " + p.Name)
	case p.Bound.Default:
		return reason.UpsertDefaultPartition.Because(p.Name)
	case p.Triggers:
		return reason.UpsertHooks.Because(p.Name + " has a trigger")
	case p.Rules:
		return reason.UpsertHooks.Because(p.Name + " has a rule")
	case p.RowSecurity:
		return reason.UpsertHooks.Because(p.Name + " has row security")
	}
	return nil
}

func isArbiter(index catalog.PartitionIndex) bool { return index.Arbiter }

// sameArbiters reports whether any conflict target picks the same indexes from both.
func sameArbiters(parent, child *catalog.Partition) bool {
	unmatched := 0
	for _, index := range child.Indexes {
		if index.Arbiter {
			unmatched++
		}
	}
	for _, above := range parent.Indexes {
		if !above.Arbiter {
			continue
		}
		attached := func(index catalog.PartitionIndex) bool { return index.Parent == above.OID && index.Valid }
		if !above.Valid || !slices.ContainsFunc(child.Indexes, attached) {
			return false
		}
		unmatched--
	}
	return unmatched == 0
}
