package telemetry

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	maxGroups = 1000
	// maxHeat is how many passes of the eviction hand a group outlasts unused.
	maxHeat = 8
)

type groupKey struct {
	hash     uint64
	database uint64
}

// group is the statements of one database that have the same normalised text.
type group struct {
	key       groupKey
	text      string
	database  string
	plausible bool // as SQL, to our own eyes
	targets   []target

	syntax  atomic.Int32
	heat    atomic.Int32
	evicted atomic.Bool // a prepared statement may still point here
	tally   tally
	shares  shares

	mu    sync.Mutex // guards waits
	waits waitLog
}

func (g *group) reportWaits() Waits {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.waits.report()
}

func (g *group) Hash() uint64 { return g.key.hash }

func (g *group) Text() string { return g.text }

// add counts an execution.
func (g *group) add(e *Execution, by *ConnInfo, waits *waitLog) {
	if g.heat.Load() < maxHeat {
		g.heat.Add(1)
	}
	if g.shares.of(by).add(e); waits != nil {
		g.mu.Lock()
		g.waits.merge(waits)
		g.mu.Unlock()
	}
	g.tally.add(e)
}

// groupTable holds at most maxGroups groups. It evicts with a clock sweep,
// which unlike an LRU list needs no exclusive lock to note a use.
type groupTable struct {
	mu        sync.RWMutex
	byKey     map[groupKey]*group
	clock     []*group
	hand      int
	evictions atomic.Uint64
}

func (t *groupTable) find(key groupKey) *group {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.byKey[key]
}

// admit returns the table's group for g's key, which is g unless another got there first.
func (t *groupTable) admit(g *group) *group {
	t.mu.Lock()
	defer t.mu.Unlock()
	if present := t.byKey[g.key]; present != nil {
		return present
	}
	if len(t.clock) < maxGroups {
		t.clock = append(t.clock, g)
	} else {
		t.clock[t.evictColdest()] = g
	}
	g.evicted.Store(false)
	t.byKey[g.key] = g
	return g
}

func (t *groupTable) evictColdest() (slot int) {
	for sweeps := 0; ; sweeps++ {
		slot, t.hand = t.hand, (t.hand+1)%maxGroups
		g := t.clock[slot]
		// The limit ends the search even if every group is warmed as fast as it cools.
		if g.heat.Load() > 0 && sweeps < maxGroups*maxHeat {
			g.heat.Add(-1)
			continue
		}
		g.evicted.Store(true)
		delete(t.byKey, g.key)
		t.evictions.Add(1)
		return slot
	}
}

// remove spares the other groups a flood of text that is not SQL.
func (t *groupTable) remove(g *group) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if remove(&t.clock, g) {
		g.evicted.Store(true)
		delete(t.byKey, g.key)
	}
}

// current returns the group in which an execution of g counts.
func (t *groupTable) current(g *group) *group {
	if !g.evicted.Load() {
		return g
	}
	if successor := t.find(g.key); successor != nil {
		return successor
	}
	return t.admit(g)
}

func (t *groupTable) all() []*group {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Clone(t.clock)
}

// Statements returns the groups that have run, by total time, longest first.
func (r *Recorder) Statements() []Statement {
	statements := []Statement{}
	for _, g := range r.groups.all() {
		reading := g.tally.read()
		if reading.calls == 0 {
			continue
		}
		statements = append(statements, Statement{
			ID:        fmt.Sprintf("%016x", g.key.hash),
			Statement: g.text,
			Database:  g.database,
			Latency:   reading.latency(),
			MaxMS:     milliseconds(reading.longest),
			Shares:    g.shares.report(),
			Waits:     g.reportWaits(),
		})
	}
	slices.SortStableFunc(statements, func(a, b Statement) int { return cmp.Compare(b.TotalMS, a.TotalMS) })
	return statements
}
