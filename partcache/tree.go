// Package partcache holds partition trees, with their bounds and the ancestry of
// their indexes, and maps a key to its leaf as the server would.
//
// A cached tree may be out of date at any moment. Whoever acts on one must have
// the server confirm it.
package partcache

import (
	"bytes"
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/google/btree"

	"pgsluice/internal/catalog"
)

// Tree is a partitioned table and everything below it. Apart from Stale, what it
// shows never changes. It is safe for concurrent use.
type Tree struct {
	Root *Node
	// Keys lists the columns that some level is partitioned by.
	Keys []Column
	// Facts lists the relations, parents first.
	Facts []catalog.Partition

	names  map[string]bool
	weight int       // relations, indexes and list values
	asOf   time.Time // when the latest load that found this tree began; guarded by Cache.mu
	stale  atomic.Bool
}

// Node is one relation of a Tree.
type Node struct {
	*catalog.Partition
	Up *Node // nil at the root

	ancestors map[uint32][]uint32 // by index OID, the indexes that it is attached to, nearest first; leaves only

	pick     []int // where each column of the node's key is in Tree.Keys; nil if it cannot be routed
	bounds   *btree.BTreeG[bound]
	buckets  map[[2]uint64]*Node // by modulus and remainder
	moduli   []uint64
	fallback *Node // the default partition
}

// bound is a list value or the lower bound of a range. As a search key it is
// the columns of a row that pick selects, which saves copying them.
type bound struct {
	datums []catalog.Datum
	pick   []int
	child  *Node
}

func (b bound) at(i int) *catalog.Datum {
	if b.pick != nil {
		i = b.pick[i]
	}
	return &b.datums[i]
}

func compareBounds(a, b bound, columns int) int {
	for i := range columns {
		x, y := a.at(i), b.at(i)
		if order := cmp.Or(cmp.Compare(x.Kind, y.Kind), cmp.Compare(x.Int, y.Int), bytes.Compare(x.Bytes, y.Bytes)); order != 0 {
			return order
		}
	}
	return 0
}

// newTree indexes the result of catalog.PartitionTree, which must not be empty.
func newTree(facts []catalog.Partition) *Tree {
	t := &Tree{Facts: facts, names: make(map[string]bool, len(facts))}
	nodes := make(map[uint32]*Node, len(facts))
	indexParents := map[uint32]uint32{}
	for i := range facts {
		n := &Node{Partition: &facts[i], Up: nodes[facts[i].Parent]}
		nodes[n.OID], t.names[n.Name] = n, true
		t.weight += 1 + len(n.Indexes) + len(n.Bound.List)
		for _, index := range n.Indexes {
			indexParents[index.OID] = index.Parent
		}
		if n.Partitioned() {
			t.addKey(n)
		} else {
			n.traceIndexes(indexParents)
		}
		if i == 0 {
			t.Root = n
		} else if n.Up != nil && n.Up.pick != nil {
			n.Up.addChild(n)
		}
	}
	return t
}

func (t *Tree) addKey(n *Node) {
	if !n.RoutableKey() {
		return
	}
	for _, key := range n.Key {
		at := slices.IndexFunc(t.Keys, func(c Column) bool { return c.Name == key.Column })
		if at < 0 {
			at = len(t.Keys)
			t.Keys = append(t.Keys, Column{Name: key.Column, Type: catalog.KeyTypeOf(key.Type), modifier: key.Modifier})
		}
		n.pick = append(n.pick, at)
	}
	if n.Strategy == "h" {
		n.buckets = map[[2]uint64]*Node{}
		return
	}
	n.bounds = btree.NewG(8, func(a, b bound) bool { return compareBounds(a, b, len(n.pick)) < 0 })
}

func (n *Node) addChild(child *Node) {
	switch b := child.Bound; {
	case b.Default:
		n.fallback = child
	case n.Strategy == "h":
		n.buckets[[2]uint64{b.Modulus, b.Remainder}] = child
		if !slices.Contains(n.moduli, b.Modulus) {
			n.moduli = append(n.moduli, b.Modulus)
		}
	case n.Strategy == "r":
		n.bounds.ReplaceOrInsert(bound{datums: b.Lower, child: child})
	default:
		for i := range b.List {
			n.bounds.ReplaceOrInsert(bound{datums: b.List[i : i+1], child: child})
		}
	}
}

func (n *Node) traceIndexes(parents map[uint32]uint32) {
	n.ancestors = make(map[uint32][]uint32, len(n.Indexes))
	for _, index := range n.Indexes {
		for up := index.Parent; up != 0; up = parents[up] {
			n.ancestors[index.OID] = append(n.ancestors[index.OID], up)
		}
	}
}

// Stale reports whether the tree is known to be out of date.
func (t *Tree) Stale() bool { return t.stale.Load() }

// Leaf returns the leaf that stores a row, given its value for each of t.Keys.
// It returns nil if there is none, or a level on the way cannot be routed.
func (t *Tree) Leaf(row []catalog.Datum) *Node {
	n := t.Root
	for n != nil && n.Partitioned() {
		switch {
		case n.pick == nil:
			return nil
		case n.Strategy == "h":
			n = n.hashChild(row, t.Keys)
		default:
			n = cmp.Or(n.boundedChild(row), n.fallback)
		}
	}
	return n
}

func (n *Node) hashChild(row []catalog.Datum, keys []Column) *Node {
	var hash uint64
	for _, at := range n.pick {
		hash = addToHash(hash, row[at], keys[at].Type)
	}
	for _, modulus := range n.moduli {
		if child := n.buckets[[2]uint64{modulus, hash % modulus}]; child != nil {
			return child
		}
	}
	return nil
}

func (n *Node) boundedChild(row []catalog.Datum) *Node {
	key := bound{datums: row, pick: n.pick}
	if n.Strategy == "l" {
		found, _ := n.bounds.Get(key)
		return found.child
	}
	for _, at := range n.pick {
		if row[at].Kind == catalog.DatumNull {
			return nil
		}
	}
	var child *Node
	n.bounds.DescendLessOrEqual(key, func(below bound) bool {
		if compareBounds(key, bound{datums: below.child.Bound.Upper}, len(n.pick)) < 0 {
			child = below.child
		}
		return false
	})
	return child
}

// Path returns the relations from the root down to n.
func (n *Node) Path() []*catalog.Partition {
	if n.Up == nil {
		return []*catalog.Partition{n.Partition}
	}
	return append(n.Up.Path(), n.Partition)
}

// Constraint returns this leaf's name for a unique or exclusion constraint of the root.
func (t *Tree) Constraint(leaf *Node, name string) (string, bool) {
	for _, top := range t.Root.Indexes {
		if top.Constraint != name {
			continue
		}
		for _, index := range leaf.Indexes {
			if slices.Contains(leaf.ancestors[index.OID], top.OID) {
				return index.Constraint, index.Constraint != ""
			}
		}
	}
	return "", false
}
