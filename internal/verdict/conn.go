// Package verdict words what became of a connection's writes. It watches those
// that no accelerator takes, and reads the catalogs for them only while the connection is idle.
package verdict

import (
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/jackc/pgerrcode"

	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/worth"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// maxMeters bounds the shapes of statement that one connection remembers.
const maxMeters = 256

// Config says which statements deserve a verdict.
type Config struct {
	MinRows int
	Slow    time.Duration // from which a DELETE, DO or CALL gets one; 0 means a second
	// MayLookUp rations the reading of names.
	MayLookUp func() bool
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
	s.Config.Trace.OnManyRows(func(t telemetry.Target) {
		c.explainLater(Finished{Table: statement.TableRef{Text: t.Table, SQL: t.SQL}})
	})
	return c
}

// Declined returns the verdict with that reason.
func Declined(v telemetry.Verdict, decline *reason.Decline) telemetry.Verdict {
	v.Accelerated, v.Reason, v.Detail, v.Fix = false, decline.Code, decline.Sentence(), decline.Fix
	switch {
	case decline.Reason == reason.UnindexedKey:
		v.Gain = telemetry.GainOfAll
	case decline.NothingToGain() && decline.Reason != reason.KeysDisabled, decline.Code == reason.LittleGain.Code:
		v.Gain = telemetry.NoGain
	}
	return v
}

// FailedEarly returns the verdict on a load whose error came before it had started.
func FailedEarly(v telemetry.Verdict) telemetry.Verdict {
	switch {
	case gaveUpOnLock(v.SQLState):
		return Declined(v, reason.LockWait.Because(""))
	case v.SQLState == pgerrcode.QueryCanceled:
		return Declined(v, reason.CancelledEarly.Because(""))
	}
	return Declined(v, reason.Faulty.Because(""))
}

func gaveUpOnLock(sqlState string) bool {
	return sqlState == pgerrcode.LockNotAvailable || sqlState == pgerrcode.DeadlockDetected
}

// Work returns an accelerated statement's entry in the account.
func (c *Conn) Work(table, kind string, rows, spared int64) telemetry.Work {
	return telemetry.Work{Table: table, Kind: kind, Rows: rows, Spared: spared, Saved: c.saved(spared)}
}

// Describe tells the account which table a name has meant, and how many keys each row of that kind has.
func (c *Conn) Describe(written statement.TableRef, table, kind string, keys int) {
	c.session.Config.Trace.Describe(telemetry.Description{Written: written.Text, Table: table, Kind: kind, Keys: keys, SavedPerCheck: c.saved(1)})
}

func (c *Conn) saved(checks int64) time.Duration {
	return worth.Saved(c.session.Settings().Major, checks)
}
