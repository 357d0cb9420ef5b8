// Package fkcache keeps what the catalogs say about each load's tables: their
// foreign keys and all that decides eligibility.
//
// An entry is a guess. Its user must evaluate the entry's fingerprint on its
// own connection, under lock, and Reload on a mismatch. That is how DDL from
// anywhere is noticed, and why connections can share entries, even ones read
// in a transaction that later rolled back.
package fkcache

import (
	"fmt"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"pgsluice/internal/catalog"
)

const (
	maxEntries = 1024
	maxRows    = 200_000 // of the catalogs, over all entries
)

// Key identifies an entry. Connections that resolve names differently get their own.
type Key struct {
	database, searchPath, lookup string
}

// NewKey returns the key for a lookup made under a search path.
func NewKey(database, searchPath string, lookup catalog.Lookup) Key {
	return Key{database: database, searchPath: searchPath, lookup: fmt.Sprintf("%#v", lookup)}
}

// Cache is bounded and safe for concurrent use.
type Cache struct {
	mu      sync.Mutex
	entries *simplelru.LRU[Key, *catalog.Facts]
	rows    int
	common  *simplelru.LRU[string, *catalog.Common] // by database
}

// New returns an empty Cache.
func New() *Cache {
	c := &Cache{}
	c.entries, _ = simplelru.NewLRU(maxEntries, func(_ Key, facts *catalog.Facts) { c.rows -= facts.Rows() }) // fails only for a size below 1
	c.common, _ = simplelru.NewLRU[string, *catalog.Common](maxEntries, nil)
	return c
}

// Get returns the facts last read for key, or nil.
func (c *Cache) Get(key Key) *catalog.Facts {
	c.mu.Lock()
	defer c.mu.Unlock()
	facts, _ := c.entries.Get(key)
	return facts
}

// Reload reads the facts afresh and keeps them. Concurrent misses each read
// their own, because each may see DDL of its own transaction.
func (c *Cache) Reload(key Key, q catalog.Querier, lookup catalog.Lookup) (*catalog.Facts, error) {
	facts, err := catalog.ReadFacts(q, lookup, c.commonTo(key.database))
	if err != nil {
		return nil, err
	}
	c.Put(key, facts)
	return facts, nil
}

// Put keeps facts from which no snapshot has hidden anything.
func (c *Cache) Put(key Key, facts *catalog.Facts) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries.Remove(key)
	c.entries.Add(key, facts)
	for c.rows += facts.Rows(); c.rows > maxRows; {
		c.entries.RemoveOldest()
	}
}

func (c *Cache) commonTo(database string) *catalog.Common {
	c.mu.Lock()
	defer c.mu.Unlock()
	common, known := c.common.Get(database)
	if !known {
		common = &catalog.Common{}
		c.common.Add(database, common)
	}
	return common
}
