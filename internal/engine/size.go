package engine

import (
	"errors"
	"fmt"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// Reading and fingerprinting a partition's definition costs as much as checking
// some rows saves. These many partitions cost what the rest of a bracket does, which MinRows rows pay for.
const (
	partitionsReadPerBracket      = 8
	partitionsConfirmedPerBracket = 32

	// A tree up to this size is tried for a load of unknown size.
	modestTree = 128

	maxTreeSizes = 4096
	treeSizeLife = time.Minute
)

// trees remembers the sizes of partitioned targets, so that a load too small for its table costs nothing.
// They decide only speed, so the name as written will do for a key.
type trees struct {
	sizes   *lru.Cache[treeName, treeSize]
	reading sync.Map // of the treeNames of large trees whose facts some connection is reading
}

type treeName struct{ database, schema, table string }

type treeSize struct {
	partitions int
	tooComplex bool
	counted    time.Time
}

func newTrees() *trees {
	sizes, _ := lru.New[treeName, treeSize](maxTreeSizes) // fails only for a size below 1
	return &trees{sizes: sizes}
}

func (b *Bracket) treeName() treeName {
	return treeName{b.conn.database, b.load.Read.Lookup.Schema, b.load.Read.Lookup.Table}
}

// admitTree declines a load that is small beside its table's catalog, as far as that is known.
func (b *Bracket) admitTree(partitionsPerBracket int) *reason.Decline {
	size, _ := b.conn.engine.trees.sizes.Get(b.treeName())
	needed := int64(size.partitions * b.conn.engine.config.MinRows / partitionsPerBracket)
	switch {
	case time.Since(size.counted) > treeSizeLife:
		return nil
	case size.tooComplex:
		return reason.TooManyObjects.Because("")
	case b.conn.engine.config.MinRows <= 1 || size.partitions <= partitionsConfirmedPerBracket:
		return nil
	case b.load.Rows >= needed || b.load.Rows == statement.UnknownRows && size.partitions <= modestTree:
		return nil
	}
	return reason.ManyPartitions.Because(fmt.Sprintf("%d partitions need about %d rows", size.partitions, needed))
}

// admitSizeFirst spares a new connection all other questions about a load that is too small for its table.
func (g *guard) admitSizeFirst() (*reason.Decline, error) {
	if unread := g.conn.environment.Major == 0; unread && g.recovery != impossible {
		if err := g.countTree(); err != nil && !errors.Is(err, errStale) {
			return nil, err
		}
	}
	return g.bracket.admitTree(partitionsConfirmedPerBracket), nil
}

// countTree asks how large the target is, unless that is known.
func (g *guard) countTree() error {
	if size, _ := g.conn.engine.trees.sizes.Get(g.bracket.treeName()); time.Since(size.counted) <= treeSizeLife || g.conn.engine.config.MinRows <= 1 {
		return nil
	}
	partitions, err := catalog.CountPartitions(g, g.load.Read.ExistsSQL())
	if err == nil {
		g.conn.engine.trees.sizes.Add(g.bracket.treeName(), treeSize{partitions: partitions, counted: time.Now()})
	}
	return err
}

// readFacts fills the cache, if the load is worth it. Loads that want the same large tree meanwhile do not wait.
func (g *guard) readFacts() (*catalog.Facts, *reason.Decline, error) {
	if err := g.countTree(); err != nil {
		return nil, nil, err
	}
	if decline := g.bracket.admitTree(partitionsReadPerBracket); decline != nil {
		return nil, decline, nil
	}
	name := g.bracket.treeName()
	if size, _ := g.conn.engine.trees.sizes.Get(name); size.partitions > modestTree {
		if _, taken := g.conn.engine.trees.reading.LoadOrStore(name, true); taken {
			return nil, reason.ManyPartitions.Because("another connection is reading them"), nil
		}
		defer g.conn.engine.trees.reading.Delete(name)
	}
	facts, decline, err := g.reloadFacts()
	if errors.Is(err, catalog.ErrTooComplex) {
		size, _ := g.conn.engine.trees.sizes.Get(name)
		g.conn.engine.trees.sizes.Add(name, treeSize{partitions: size.partitions, tooComplex: size.partitions > modestTree, counted: time.Now()})
		return nil, reason.TooManyObjects.Because(""), nil
	}
	if facts != nil && facts.Target != nil {
		g.conn.engine.trees.sizes.Add(name, treeSize{partitions: len(facts.Tree) - 1, counted: time.Now()})
	}
	return facts, decline, err
}
