// Package verdict words what became of a connection's writes. It watches those
// that no accelerator takes, and reads the catalogs for them only between statements.
package verdict

import (
	"cmp"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/jackc/pgerrcode"

	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// maxMeters bounds the shapes of statement that one connection remembers.
const maxMeters = 256

// Config says which statements deserve a verdict.
type Config struct {
	MinRows int
	Slow    time.Duration // from which a DELETE, DO or CALL gets one; 0 means a second
	Notices bool          // send every client its verdicts
}

// Judge holds what all connections share.
type Judge struct {
	config  Config
	deletes deleteSums
}

// NewJudge returns a Judge that has seen nothing.
func NewJudge(config Config) *Judge {
	j := &Judge{config: config}
	j.config.Slow = cmp.Or(config.Slow, time.Second)
	j.deletes.byTable, _ = simplelru.NewLRU[[2]string, deleteSum](maxDeleteSums, nil) // fails only for a size below 1
	return j
}

// Conn gives the verdicts of one session.
type Conn struct {
	config        *Config
	deletes       *deleteSums
	affordsLookUp func() bool
	session       *session.Session
	// wantsNotices is pgsluice.notice, if that was read since the last SET.
	wantsNotices atomic.Bool

	meters      *simplelru.LRU[uint64, link.Watcher]
	bound       boundPortal
	known       knownTables
	unexplained unexplained
}

// Attach returns the Conn for a session that has not started running. affordsLookUp rations the reading of names.
func (j *Judge) Attach(s *session.Session, affordsLookUp func() bool) *Conn {
	c := &Conn{affordsLookUp: affordsLookUp, config: &j.config, deletes: &j.deletes, session: s}
	c.meters, _ = simplelru.NewLRU[uint64, link.Watcher](maxMeters, nil) // fails only for a size below 1
	c.known.byName, _ = lru.New[string, knownTable](maxKnownTables)
	s.OnCommand(c.commandDone)
	s.Config.Trace.OnManyRows(func(t telemetry.Target) {
		c.explainLater(Finished{Table: statement.TableRef{Text: t.Table, SQL: t.SQL}})
	})
	return c
}

// Notify sends a verdict to the client, if that or the operator has asked for it.
func (c *Conn) Notify(v telemetry.Verdict, clientAsked bool) {
	c.wantsNotices.Store(clientAsked)
	c.notify(v)
}

func (c *Conn) notify(v telemetry.Verdict) {
	if c.config.Notices || c.wantsNotices.Load() {
		c.session.Output.Emit(wire.NoticeResponse, wire.NewReport("NOTICE", "00000", v.Notice()))
	}
}

// Declined returns the verdict with that reason.
func Declined(v telemetry.Verdict, decline *reason.Decline) telemetry.Verdict {
	v.Accelerated, v.Reason, v.Detail, v.Fix = false, decline.Code, decline.Sentence(), decline.Fix
	switch {
	case decline.Reason == reason.UnindexedKey:
		v.Gain = telemetry.GainOfAll
	case decline.Reason == reason.BelowMinRows:
		v.Gain = telemetry.GainWithOthers
	case decline.NothingToGain() && decline.Reason != reason.KeysDisabled, decline.Code == reason.LittleGain.Code:
		v.Gain = telemetry.NoGain
	}
	return v
}

// FailedEarly returns the verdict on a load whose error came before it had started.
func FailedEarly(v telemetry.Verdict) telemetry.Verdict { return Declined(v, whyEarly(v.SQLState)) }

func whyEarly(sqlState string) *reason.Decline {
	switch {
	case gaveUpOnLock(sqlState):
		return reason.LockWait.Because("")
	case sqlState == pgerrcode.QueryCanceled:
		return reason.CancelledEarly.Because("")
	}
	return reason.Faulty.Because("")
}

// FailedInquiry gives a verdict on a statement that gave up waiting while the server was being asked about it.
func (c *Conn) FailedInquiry(f Finished, sqlState string) {
	if f.sqlState, f.Decline = sqlState, whyEarly(sqlState); f.Decline.Code == reason.LockWait.Code {
		c.Give(f)
	}
}

func gaveUpOnLock(sqlState string) bool {
	return sqlState == pgerrcode.LockNotAvailable || sqlState == pgerrcode.DeadlockDetected
}
