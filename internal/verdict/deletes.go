package verdict

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"pgsluice/internal/catalog"
	"pgsluice/internal/telemetry"
	"pgsluice/rewrite/reason"
)

const (
	maxKeysNamed = 8

	// These err towards blaming an index: a page in memory is scanned several times faster.
	pageScan    = 100 * time.Microsecond
	rowsPerPage = 200

	maxDeleteSums = 1024
	// A DELETE adds to a sum if it takes this part of the time that is slow, and follows the last within sumGap.
	leastPart = 100
	sumGap    = time.Minute
)

// DeclinedDelete gives a second verdict if an index would help too.
func (c *Conn) DeclinedDelete(f Finished, sqlState string) {
	f.sqlState = sqlState
	if f, due := c.judgeDelete(f, true, false); due {
		c.Give(f)
	}
}

// judgeDelete reports whether a DELETE is due a verdict. One among other statements need not be the slow one.
func (c *Conn) judgeDelete(f Finished, amongOthers, uncounted bool) (_ Finished, due bool) {
	var locked time.Duration
	if f.Took >= c.config.Slow/leastPart {
		locked = c.session.Config.Trace.LockWait(f.Took)
	}
	waited := gaveUpOnLock(f.sqlState) || 2*locked > f.Took
	f.seekKeys, f.onlyKeys, f.Decline = !waited && (f.Rows > 0 || uncounted || f.sqlState != ""), amongOthers, unexamined
	switch {
	case f.Took < c.config.Slow:
		f.onlyKeys = true
		due = f.seekKeys && c.deletes.add(c.session.Config.Database, &f, c.config.Slow)
		return f, due
	case waited:
		f.Decline = reason.LockWait.Because("")
	case !f.seekKeys:
		f.Decline = reason.SlowDelete.Because("it deleted no row")
	}
	return f, f.seekKeys || !amongOthers
}

var unexamined = reason.UnexaminedDelete.Because("")

// slowScans returns the unindexed keys of a DELETE, if reading their tables can have taken much of its time.
func (f *Finished) slowScans(table catalog.Written) []catalog.UnindexedKey {
	var pages float64
	for _, key := range table.Scanned {
		scans := float64(key.ParentPages * rowsPerPage) // how many rows a cascade or a failed statement took is not known
		if key.Direct && f.Rows > 0 {
			scans = float64(f.Rows)
		}
		pages += scans * float64(key.Pages)
	}
	if pages < float64(f.Took/2/pageScan) {
		return nil
	}
	return table.Scanned
}

func blameKeys(v telemetry.Verdict, keys []catalog.UnindexedKey, statements int) telemetry.Verdict {
	var names, fixes []string
	for _, key := range keys[:min(len(keys), maxKeysNamed)] {
		names = append(names, fmt.Sprintf("%s on %s, to %s", key.Name, key.Table, key.Parent))
		if !slices.Contains(fixes, key.IndexSQL()) {
			fixes = append(fixes, key.IndexSQL())
		}
	}
	if len(keys) > maxKeysNamed {
		names, fixes = append(names, "and more"), append(fixes, "-- pgsluice doctor --sql --indexes prints the rest")
	}
	if statements > 1 {
		names = append(names, fmt.Sprintf("the rows and the time are those of %d statements", statements))
	}
	v = Declined(v, reason.UnindexedKey.Because(strings.Join(names, "; ")))
	v.Fix = strings.Join(fixes, " ")
	return v
}

// deleteSums adds up, over all connections, the DELETEs from a table that are not slow by themselves.
type deleteSums struct {
	mu      sync.Mutex
	byTable *simplelru.LRU[[2]string, deleteSum]
}

type deleteSum struct {
	statements int
	rows       int64
	took       time.Duration
	last       time.Time
}

// add reports whether the sum has become slow. Then f stands for it, and a new one begins.
func (s *deleteSums) add(database string, f *Finished, slow time.Duration) bool {
	if f.Took < slow/leastPart || f.Rows == 0 {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	key := [2]string{database, f.Table.SQL}
	sum, _ := s.byTable.Get(key)
	if time.Since(sum.last) > sumGap+f.Took {
		sum = deleteSum{}
	}
	if sum = (deleteSum{sum.statements + 1, sum.rows + f.Rows, sum.took + f.Took, time.Now()}); sum.took < slow {
		s.byTable.Add(key, sum)
		return false
	}
	s.byTable.Remove(key)
	f.statements, f.Rows, f.Took = sum.statements, sum.rows, sum.took
	return true
}
