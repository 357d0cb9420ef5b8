package worth

import (
	"cmp"
	"fmt"
	"time"

	"pgsluice/rewrite/reason"
)

// Unknown stands for a number of rows.
const Unknown = -1

const (
	// manyRows stands for a load that is known only to be large.
	manyRows = 1 << 24
	// guessedKeys is for a table that has not been asked about. It errs towards asking.
	guessedKeys = 3
	// A statement too long to explain has about one row for these many bytes, of text or of arrays.
	maxExplained, bytesPerRow, bytesPerBoundRow = 32 << 10, 50, 16

	answerLife = 10 * time.Second
	sizeLife   = 5 * time.Second
	// smallStreak runs in a row are enough to stop asking about a statement's size.
	smallStreak = 3
	// A question is put without regard to the account if the load could gain this many times its cost.
	surelyWorthAsking = 25
	// Loads into a tree of this size do not wait for another connection that is reading its facts,
	// and are never guessed to be large.
	largeTree = 128
)

// Kind is how a load shows its size.
type Kind uint8

const (
	// Listed rows are counted in the text.
	Listed Kind = iota
	// Pipelined rows are counted in the client's messages, as far as those have come.
	Pipelined
	// Copied rows are known only from the data.
	Copied
	// Planned rows are known only to the planner.
	Planned
)

// Load is one candidate. The caller fills in the exported fields.
type Load struct {
	Shape *Shape
	Kind  Kind
	Rows  int64 // or Unknown
	Bytes int
	Bound bool // most of those are parameters
	// Prepared is how many are the text of a prepared statement.
	Prepared int
	// Batch says that it could join or begin a run, and Standing that the bracket stands.
	Batch, Standing bool
	// NoQuestions says that the server cannot be asked about it.
	NoQuestions bool

	sized, asked bool
	keyed        bool // by its own question. Another connection may have answered for a namesake since.
	estimate     int64

	// Obstacle is set by JudgeDelete if the DELETE would pay, but its last try still speaks against it.
	Obstacle *reason.Decline
}

// listed is the rows that the statement has, whether or not they come to be stored.
func (l *Load) listed() int64 {
	if l.Kind == Listed || l.Kind == Pipelined {
		return l.Rows
	}
	return 0
}

// Step is what to do next with a load.
type Step uint8

const (
	// Pass leaves it to Postgres.
	Pass Step = iota
	// AskTable, Explain and Hold want Answered, Estimated and Held, and then Judge again.
	AskTable
	Explain
	Hold
	// Try gives it a bracket of its own, and Stand one that stays open for the next batch.
	Try
	Stand
)

var (
	belowFloor      = reason.BelowMinRows.Because("")
	expectedSmall   = reason.ExpectedSmall.Because("")
	notWorth        = reason.NotWorth.Because("")
	notYetWorth     = reason.NotYetWorth.Because("")
	littleGain      = reason.LittleGain.Because("")
	oftenHandedBack = reason.OftenHandedBack.Because("")
	noKeys          = reason.NoForeignKeys.Because("")
)

// Judge returns the next step, and with Pass the reason.
func (a *Account) Judge(l *Load) (Step, *reason.Decline) {
	if a.policy.floor <= 1 && l.Batch {
		return Stand, nil
	}
	if a.policy.floor <= 1 {
		return Try, nil
	}
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	a.judged = *l
	rows := l.Rows
	if rows == Unknown {
		if step, wanted := a.wayToSize(l); wanted {
			return step, nil
		}
		if rows = a.expectedRows(l); !a.couldPay(l, rows) {
			return Pass, expectedSmall
		}
	}
	if l.Batch {
		if step, decline := a.judgeBatch(l); step != Pass || l.Standing && decline != nil {
			return step, decline
		}
	}
	switch {
	case rows < a.policy.floor && l.listed() == 0:
		return Pass, expectedSmall
	case rows < a.policy.floor:
		return Pass, belowFloor
	}
	return a.weigh(l, Try, a.gain(l, rows, a.keys(l)), a.cost(l))
}

// MayPay is a guess, for a load that would first have to be cut out or waited for. That is charged.
func (a *Account) MayPay(l *Load) bool {
	if a.policy.floor <= 1 {
		return true
	}
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	rows, t := l.Rows, l.Shape.table
	if rows == Unknown {
		if _, wanted := a.wayToSize(l); wanted {
			l.Shape.cutOut = true
			a.add(-question - a.trips(1))
			return true
		}
		rows = a.expectedRows(l)
	}
	if could := a.gain(l, rows, a.keys(l)); t.asked.IsZero() {
		return rows >= a.policy.floor && (a.told() || a.wantsTable(l, a.cost(l)))
	} else if a.resting(l.Shape, could) {
		return false
	}
	return a.couldPay(l, rows) && (t.Keys > 0 || a.wantsTable(l, a.cost(l)))
}

// weigh compares a cost with what the table's keys could gain.
func (a *Account) weigh(l *Load, try Step, could, cost time.Duration) (Step, *reason.Decline) {
	s, t := l.Shape, l.Shape.table
	switch {
	case a.wantsTable(l, cost):
		return AskTable, nil
	case a.told():
		return try, nil
	case t.Keys == 0 && !t.asked.IsZero():
		return Pass, cmp.Or(t.Keyless, noKeys)
	case could <= cost:
		return Pass, a.tooDear(t)
	case time.Duration(s.stored*float64(could)) <= cost:
		return Pass, littleGain
	case a.resting(s, could):
		return Pass, s.decline
	}
	// Waiting until the facts have been missed as much as they cost is never worse than twice the best choice.
	net := could - cost
	if owed := a.backendCost() - a.forgone; net < max(owed, 0)+max(a.factsCost(l)-t.forgone, 0) {
		a.forgone, t.forgone = a.forgone+net, t.forgone+net
		return Pass, notYetWorth
	}
	if now := a.policy.now(); !s.isWarm() && t.Partitions > largeTree {
		if now.Sub(t.reading) < answerLife {
			return Pass, reason.ManyPartitions.Because("another connection is reading them")
		}
		t.reading = now
	}
	return try, nil
}

// resting reports whether a shape's last try still speaks against the next. What the guard has said may be untrue of this connection, or by now.
func (a *Account) resting(s *Shape, could time.Duration) bool {
	if s.decline == nil || a.policy.now().After(s.notBefore) {
		return false
	}
	byGuard := s.decline != littleGain && s.decline != oftenHandedBack && s.decline.Reason != reason.TooManyObjects
	return !byGuard || could < surelyWorthAsking*bracket && (a.changed.Before(s.declined) || !a.affords(0))
}

func (a *Account) tooDear(t *table) *reason.Decline {
	if time.Duration(t.Partitions)*partitionConfirmed > bracket {
		return reason.ManyPartitions.Because(fmt.Sprint("it has ", t.Partitions))
	}
	return notWorth
}

// wantsTable reports whether the cheap question is due, and could change the answer.
func (a *Account) wantsTable(l *Load, cost time.Duration) bool {
	t := l.Shape.table
	if l.asked || l.NoQuestions || l.Standing || a.told() {
		return false
	}
	could := a.gain(l, max(l.Rows+a.run.rows, t.lastRun.rows), guessedKeys)
	if l.Rows == Unknown {
		could = a.gain(l, a.expectedRows(l), guessedKeys)
	}
	switch {
	case could <= cost:
		return false
	case t.asked.IsZero():
		return could > cost+a.coldCost(l)-t.forgone || could > 2*cost || a.affords(question)
	case t.Keys == 0 && could > surelyWorthAsking*(question+bracket):
		return true
	}
	stale := a.policy.now().Sub(t.asked) > answerLife || a.changed.After(t.asked)
	return stale && a.affords(0)
}

// wayToSize returns the step that would tell a load's size, if that is worth taking.
func (a *Account) wayToSize(l *Load) (Step, bool) {
	s, t := l.Shape, l.Shape.table
	known := s.ran && s.smallRuns == 0 && a.gain(l, s.lastRows, a.keys(l)) > 2*a.cost(l) && 2*l.Bytes >= s.lastBytes
	if l.sized || l.NoQuestions || known || l.Kind == Planned && !a.mayExplain(l) {
		return Pass, false
	}
	doubtful := s.smallRuns < smallStreak || s.everLarge || l.Bytes > 2*s.lastBytes || a.policy.now().Sub(s.sized) > sizeLife
	switch {
	case l.Kind == Planned:
		return Explain, s.cutOut || doubtful && a.affords(0) || !s.ran && s.sized.IsZero() && a.affords(-firstRunCredit-a.trips(2*bracketTrips))
	case l.asked: // only a fresh answer shows that a COPY can be begun twice
		return Hold, l.keyed
	}
	return AskTable, !s.ran && s.sized.IsZero() && t.asked.IsZero() || doubtful && a.affords(0)
}

// expectedRows is for a load whose size could not be had.
func (a *Account) expectedRows(l *Load) int64 {
	s := l.Shape
	switch {
	case l.Kind == Planned && l.Bytes > maxExplained && s.ran:
		return s.lastRows * int64(l.Bytes) / int64(max(s.lastBytes, 1))
	case l.Kind == Planned && l.Bytes > maxExplained:
		if l.Bound {
			return int64(l.Bytes / bytesPerBoundRow)
		}
		return int64(l.Bytes / bytesPerRow)
	case l.Kind == Copied && l.NoQuestions && s.table.Partitions <= largeTree && (!s.ran || a.policy.now().Sub(s.sized) > sizeLife):
		s.sized = a.policy.now()
		return manyRows
	case l.Kind == Copied && l.asked && s.table.Keys == 0:
		return manyRows // so that the reason is its keys
	}
	return s.lastRows
}

func (a *Account) mayExplain(l *Load) bool {
	return l.Bytes <= maxExplained && !a.policy.now().Before(l.Shape.nextExplain)
}

func (a *Account) explaining(l *Load) time.Duration {
	return question + a.trips(1) + time.Duration(l.Bytes)*explainedByte
}

// couldPay reports whether a load of that size would gain on some table.
func (a *Account) couldPay(l *Load, rows int64) bool {
	return rows >= a.policy.floor && (a.told() || a.gain(l, rows, max(a.keys(l), 1)) > bracket)
}

func (a *Account) keys(l *Load) float64 {
	if t := l.Shape.table; !t.asked.IsZero() {
		return float64(t.Keys)
	}
	return 1
}

func (a *Account) gain(l *Load, rows int64, keys float64) time.Duration {
	gain := Saved(a.major, int64(float64(rows)*keys)) + time.Duration(rows)*time.Duration(l.Shape.table.PartitionedKeys)*partitionedCheck
	if l.Kind == Pipelined && !l.Shape.unmerged && keys > 0 {
		gain += time.Duration(rows) * mergedRow
	}
	return gain
}

// cost is that of a bracket whose facts are known.
func (a *Account) cost(l *Load) time.Duration {
	t := l.Shape.table
	if l.Standing {
		return standingBatch + a.trips(1)
	}
	cost := bracket + a.trips(bracketTrips) + time.Duration(t.Partitions)*partitionConfirmed + time.Duration(l.Prepared)*twinByte
	if l.Kind == Copied { // most such COPYs never come to be searched for
		cost += time.Duration(t.ScannedPages) * pageScanned / 4
	}
	return cost
}

func (a *Account) coldCost(l *Load) time.Duration { return a.backendCost() + a.factsCost(l) }

func (a *Account) backendCost() time.Duration {
	if a.warm {
		return 0
	}
	return firstBracket + a.trips(coldTrips)
}

func (a *Account) factsCost(l *Load) time.Duration {
	if l.Shape.isWarm() {
		return 0
	}
	return coldFacts + a.trips(coldTrips) + time.Duration(l.Shape.table.Partitions)*partitionRead
}

// RowsWanted returns how many rows of a pipeline or a COPY are enough to know that it pays.
func (a *Account) RowsWanted(l *Load) int64 {
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	if a.told() {
		return a.policy.floor
	}
	cost := a.cost(l) + a.coldCost(l)
	return max(a.policy.floor, 1+1000*int64(cost)/int64(a.gain(l, 1000, max(a.keys(l), 1))))
}

// Patience returns how long a COPY's data may be held. After that, its bracket costs little beside the client's own pace.
func (a *Account) Patience(l *Load) time.Duration {
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	return 10 * (bracket + a.coldCost(l))
}
