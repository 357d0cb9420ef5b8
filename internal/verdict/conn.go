// Package verdict words what became of a connection's writes. It watches those
// that no accelerator takes, and reads the catalogs for them only while the connection is idle.
package verdict

import (
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/telemetry"
	"pgsluice/rewrite/reason"
)

// maxMeters bounds the shapes of statement that one connection remembers.
const maxMeters = 256

// Config says which statements deserve a verdict.
type Config struct {
	MinRows int
	Slow    time.Duration // from which a DELETE, DO or CALL gets one; 0 means a second
}

// Conn gives the verdicts of one session.
type Conn struct {
	config  Config
	session *session.Session

	meters      *simplelru.LRU[uint64, link.Watcher]
	bound       boundPortal
	known       knownTables
	unexplained unexplained
}

// Attach returns the Conn for a session that has not started running.
func Attach(s *session.Session, config Config) *Conn {
	c := &Conn{config: config, session: s}
	c.meters, _ = simplelru.NewLRU[uint64, link.Watcher](maxMeters, nil) // fails only for a size below 1
	c.known.byName, _ = simplelru.NewLRU[string, knownTable](maxKnownTables, nil)
	s.OnCommand(c.known.commandDone)
	return c
}

// Declined returns the verdict with that reason.
func Declined(v telemetry.Verdict, decline *reason.Decline) telemetry.Verdict {
	v.Accelerated, v.Reason, v.Detail, v.Fix = false, decline.Code, decline.Sentence(), decline.Fix
	return v
}
