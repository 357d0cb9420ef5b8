package partcache

import (
	"errors"
	"math"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"pgsluice/internal/catalog"
)

// ErrGone means that the table no longer exists.
var ErrGone = errors.New("the table no longer exists")

// loadWait is how long a miss waits for another connection's load before it
// loads the tree itself. That connection may be stuck, and the server cannot
// see this wait to detect a deadlock.
const loadWait = time.Second

const maxDatabases = 1024 // whose latest Invalidate is remembered

// Key names a tree.
type Key struct {
	Database string
	Root     uint32
}

// Cache shares trees between connections. It is safe for concurrent use.
type Cache struct {
	capacity int

	mu          sync.Mutex
	trees       *simplelru.LRU[Key, *Tree]
	size        int                               // the weight of all trees
	loading     map[Key]chan struct{}             // each is closed when its load ends
	invalidated *simplelru.LRU[string, time.Time] // by database; the result of a load that began earlier is not kept
}

// New returns a cache for trees with up to capacity relations, indexes and list
// values between them. It keeps the latest tree whatever its size.
func New(capacity int) *Cache {
	c := &Cache{capacity: capacity, loading: map[Key]chan struct{}{}}
	c.trees, _ = simplelru.NewLRU(math.MaxInt, func(_ Key, tree *Tree) { // fails only for a size below 1
		c.size -= tree.weight
		tree.stale.Store(true) // out of Invalidate's reach from now on
	})
	c.invalidated, _ = simplelru.NewLRU[string, time.Time](maxDatabases, nil)
	return c
}

// Get returns a tree read no earlier than notBefore, loading it through q if
// need be. Concurrent misses share one load. A load that finds nothing changed
// returns the same *Tree as before.
func (c *Cache) Get(q catalog.Querier, key Key, notBefore time.Time) (*Tree, error) {
	giveUp := time.After(loadWait)
	for {
		tree, otherLoad := c.lookUp(key, notBefore)
		if tree != nil {
			return tree, nil
		}
		if otherLoad == nil {
			defer c.endLoad(key)
			return c.load(q, key)
		}
		select {
		case <-otherLoad:
		case <-giveUp:
			return c.load(q, key)
		}
	}
}

// lookUp returns a tree, or else a load to wait for. Given neither, the caller must load and then call endLoad.
func (c *Cache) lookUp(key Key, notBefore time.Time) (tree *Tree, otherLoad <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if tree, ok := c.trees.Get(key); ok && !tree.asOf.Before(notBefore) {
		return tree, nil
	}
	if otherLoad = c.loading[key]; otherLoad == nil {
		c.loading[key] = make(chan struct{})
	}
	return nil, otherLoad
}

func (c *Cache) endLoad(key Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.loading[key])
	delete(c.loading, key)
}

func (c *Cache) load(q catalog.Querier, key Key) (*Tree, error) {
	began := time.Now()
	facts, err := catalog.PartitionTree(q, key.Root)
	if err != nil {
		return nil, err
	}
	if len(facts) == 0 {
		return nil, ErrGone
	}
	tree := newTree(facts)
	tree.asOf = began

	c.mu.Lock()
	defer c.mu.Unlock()
	old, cached := c.trees.Get(key)
	invalidated, _ := c.invalidated.Peek(key.Database)
	switch {
	case cached && old.asOf.After(began):
		return old, nil
	case !invalidated.Before(began):
		tree.stale.Store(true)
		return tree, nil
	case cached && reflect.DeepEqual(old.Facts, facts):
		old.asOf = began
		return old, nil
	}
	c.trees.Remove(key)
	c.trees.Add(key, tree)
	for c.size += tree.weight; c.size > c.capacity && c.trees.Len() > 1; {
		c.trees.RemoveOldest()
	}
	return tree, nil
}

// Drop discards a tree that the server has shown to be out of date.
func (c *Cache) Drop(key Key, tree *Tree) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cached, _ := c.trees.Peek(key); cached == tree {
		c.trees.Remove(key)
	}
}

// Invalidate discards every tree of the database that holds a relation with one
// of these names, in any schema. Their Stale methods report it at once.
func (c *Cache) Invalidate(database string, names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range c.trees.Keys() {
		tree, _ := c.trees.Peek(key)
		if key.Database == database && slices.ContainsFunc(names, func(name string) bool { return tree.names[name] }) {
			c.trees.Remove(key)
		}
	}
	c.invalidated.Add(database, time.Now())
}
