// Package worth is the one answer to "is it worth it?". It weighs what a load
// would gain against what its bracket would cost, learns by table and by shape
// of statement across connections, and keeps an account for each connection,
// so that questions and tries that do not pay stay a small share of its time.
//
// It decides only speed, and asks the server nothing: the caller does.
package worth

import (
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"pgsluice/rewrite/reason"
)

// DefaultFloor is the default of --min-rows. A lower floor is the operator's own estimate: all that reaches it is tried.
const DefaultFloor = 400

const (
	maxShapes = 8192
	maxTables = 4096
	timings   = 3
	nearby    = 200 * time.Microsecond
)

// Policy holds what all connections have learned. It is safe for concurrent use.
type Policy struct {
	floor int64
	now   func() time.Time

	mu        sync.Mutex // guards the rest, and every Shape and table
	shapes    *simplelru.LRU[shapeKey, *Shape]
	tables    *simplelru.LRU[tableKey, *table]
	roundTrip time.Duration // the shortest seen, or 0
	timed     int
	lastTimed time.Time
}

// A login is a database and a user.
type shapeKey struct {
	login string
	hash  uint64
}

// The name as written will do, since a mix-up costs only time.
type tableKey struct{ login, name string }

// New returns a Policy that has learned nothing. It accelerates no load of fewer rows than floor.
func New(floor int, now func() time.Time) *Policy {
	p := &Policy{floor: int64(floor), now: now}
	p.shapes, _ = simplelru.NewLRU[shapeKey, *Shape](maxShapes, nil) // fails only for a size below 1
	p.tables, _ = simplelru.NewLRU[tableKey, *table](maxTables, nil)
	return p
}

// Table is the answer to the cheap question about a load's target.
type Table struct {
	Keys, PartitionedKeys int // the latter have a partitioned parent
	Partitions            int
	// ScannedPages is its size, if a COPY's rows may have to be searched for in it.
	ScannedPages int64
	// Keyless is the reason to give if it has no Keys, or nil for the usual one.
	Keyless *reason.Decline
}

type table struct {
	Table
	asked time.Time
	// warm says that the facts for its plain loads have been read.
	warm bool
	// forgone is what its loads would have gained so far, had they been.
	forgone time.Duration
	reading time.Time // when a connection began to read them
	// lastRun is the latest run of batches that began with this table.
	lastRun run
	reach   reach
}

// Shape is what the runs of one normalised statement have shown.
type Shape struct {
	table *table
	// ownFacts is set for a statement that reads other tables, and warm once those are read.
	ownFacts, warm bool

	ran       bool
	lastRows  int64
	lastBytes int
	// smallRuns counts those in a row that could not have paid.
	smallRuns   int
	everLarge   bool
	sized       time.Time // when it was last explained, or its data held
	cutOut      bool      // of a script, in order to be explained
	nextExplain time.Time // after one that was slow
	// correction is how its rows have compared with the planner's estimate.
	correction float64

	// stored is the share of its listed rows that its last run stored.
	stored float64

	// deleted is a DELETE's latest estimate, and deletedBytes its length then.
	deleted      int64
	deletedBytes int
	// deleteHeld says that its last try was not undone.
	deleteHeld bool

	// Learned from its last try.
	unmerged  bool
	handBacks int // transactions in a row whose kept keys went back to Postgres
	// decline stands until notBefore.
	decline             *reason.Decline
	declined, notBefore time.Time
}

// Shape returns the record of a statement into a table. plain says that it is a COPY or lists its rows.
func (p *Policy) Shape(login string, hash uint64, tableName string, plain bool) *Shape {
	p.mu.Lock()
	defer p.mu.Unlock()
	s, known := p.shapes.Get(shapeKey{login, hash})
	if known {
		return s
	}
	t, known := p.tables.Get(tableKey{login, tableName})
	if !known {
		t = &table{}
		p.tables.Add(tableKey{login, tableName}, t)
	}
	s = &Shape{table: t, ownFacts: !plain, correction: 1, stored: 1}
	p.shapes.Add(shapeKey{login, hash}, s)
	return s
}

// WantsRoundTrip reports whether the server's distance is to be measured. A long one may have been a busy moment's, so it is measured again.
func (p *Policy) WantsRoundTrip() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.timed < timings || p.roundTrip > nearby && p.now().Sub(p.lastTimed) > timeShare*p.roundTrip
}

// RoundTrip takes the time of a request that needs little or no work.
func (p *Policy) RoundTrip(took time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.timed, p.lastTimed = p.timed+1, p.now(); p.roundTrip == 0 || took < p.roundTrip {
		p.roundTrip = took
	}
}

func (s *Shape) isWarm() bool { return s.warm || s.table.warm && !s.ownFacts }
