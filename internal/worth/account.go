package worth

import (
	"time"

	"pgsluice/rewrite/reason"
)

const (
	// An account earns this share of its connection's time, on top of what its tries gain.
	timeShare = 60

	openingBalance = time.Millisecond
	// A statement that has never run may overdraw the account by this much, and some round trips.
	firstRunCredit = 2 * time.Millisecond
	maxBalance     = 100 * time.Millisecond

	// slowPlanning is far beyond what an EXPLAIN is charged.
	slowPlanning = 100 * time.Millisecond

	maxKept = 256
)

// Account is one connection's. Its methods belong to the client's goroutine, except Ran.
type Account struct {
	policy *Policy
	major  int

	// questions pays for sizes and tries, and reports for what only verdicts need.
	questions, reports allowance
	// warm says that the backend has run a guard; until then, forgone is what its loads would have gained.
	warm    bool
	forgone time.Duration
	// changed is when the connection last changed a setting, a right or a definition.
	changed time.Time

	judged Load // the latest
	run    run
	kept   []keptLoad
}

// Open returns the Account of a connection that has just logged in.
func (p *Policy) Open(major int) *Account {
	return &Account{policy: p, major: major, questions: allowance{openingBalance, p.now()}, reports: allowance{0, p.now()}, changed: p.now()}
}

// allowance is time that may be spent on what may gain nothing.
type allowance struct {
	balance time.Duration
	earned  time.Time // up to when
}

func (b *allowance) has(cost time.Duration, now time.Time) bool {
	b.balance, b.earned = min(b.balance+now.Sub(b.earned)/timeShare, maxBalance), now
	return b.balance >= min(cost, maxBalance)
}

// add takes a gain or a loss. A try that has lost much rests its own shape, and must not blind the connection to the next large load.
func (a *Account) add(gain time.Duration) {
	floor := min(a.questions.balance, 0) - question - a.trips(2)
	a.questions.balance = min(max(a.questions.balance+gain, floor), maxBalance)
}

func (a *Account) affords(cost time.Duration) bool {
	return a.told() || a.questions.has(cost, a.policy.now())
}

// MayReport reports whether the catalogs may be read for the sake of a verdict, and charges for that.
func (a *Account) MayReport() bool {
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	if !a.told() && !a.reports.has(0, a.policy.now()) {
		return false
	}
	a.reports.balance -= reportQuestion + a.trips(1)
	return true
}

func (a *Account) told() bool { return a.policy.floor < DefaultFloor }

func (a *Account) trips(n int) time.Duration { return time.Duration(n) * a.policy.roundTrip }

// Estimated takes the planner's answer to Explain, or Unknown if it has none, and how long that took.
func (a *Account) Estimated(l *Load, rows int64, took time.Duration) {
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	if a.add(-a.explaining(l)); took > slowPlanning {
		l.Shape.nextExplain = a.policy.now().Add(timeShare * took)
	}
	l.Shape.sized, l.sized, l.Shape.cutOut = a.policy.now(), true, false
	if rows != Unknown {
		l.estimate = max(rows, 1)
		l.Rows = int64(float64(l.estimate) * l.Shape.correction)
	}
}

// Held takes the rows of a COPY whose data has been held, or Unknown if they are many.
func (a *Account) Held(l *Load, rows int64) {
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	if l.Shape.sized, l.sized, l.Rows = a.policy.now(), true, rows; rows == Unknown {
		l.Rows = manyRows
	}
}

// Answered takes the answer to AskTable.
func (a *Account) Answered(l *Load, answer Table) {
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	t := l.Shape.table
	if !t.asked.IsZero() { // a table's first is never refused
		a.add(-question - a.trips(1))
	}
	t.Table, t.asked, l.asked, l.keyed = answer, a.policy.now(), true, answer.Keys > 0
}

// Outcome is what a bracket has done.
type Outcome struct {
	Rows, Checks int64
	Merged       bool
	// Kept says that its keys wait for the commit.
	Kept bool
	// Scanned is the time that went on searching the table for its rows.
	Scanned time.Duration
	// Singly counts the Checks that the proxy made one by one. From 19 that gains nothing.
	Singly int64
}

// Accelerated takes the outcome of a try.
func (a *Account) Accelerated(l *Load, o Outcome) {
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	if a.major >= 19 {
		o.Checks -= o.Singly
	}
	s, cost := l.Shape, a.cost(l)
	gain, rows := Saved(a.major, o.Checks)-o.Scanned, max(o.Rows, l.listed())
	a.add(gain - cost - a.coldCost(l))
	a.warmUp(s)
	if s.unmerged, s.decline = !o.Merged, nil; o.Kept && len(a.kept) < maxKept {
		a.kept = append(a.kept, keptLoad{s, gain})
	}
	// A load that was merely smaller than expected is for the next estimate to correct.
	if rows >= MinBatchRows && gain < min(cost, Saved(a.major, rows)/4) {
		a.rest(s, littleGain, max(cost, bracket)-gain+time.Duration(rows)*ownCheck)
	}
	a.record(l, o.Rows)
}

// Carried takes a batch that had no keys, and kept its place in a run.
func (a *Account) Carried(l *Load) {
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	a.warmUp(l.Shape)
	l.Shape.decline, l.Shape.table.Keys, l.Shape.table.asked = nil, 0, a.policy.now()
}

// Declined takes the guard's answer to a try.
func (a *Account) Declined(l *Load, decline *reason.Decline) {
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	cost := max(a.cost(l), bracket) / 2
	a.add(-cost - a.coldCost(l))
	if decline.Reason != reason.TooManyObjects {
		a.warmUp(l.Shape)
	}
	if decline.Code != reason.ProtocolState.Code {
		a.rest(l.Shape, decline, cost+a.factsCost(l))
	}
}

// rest leaves a shape alone for long enough that losing this much again would not show.
func (a *Account) rest(s *Shape, decline *reason.Decline, lost time.Duration) {
	s.decline, s.declined = decline, a.policy.now()
	s.notBefore = s.declined.Add(timeShare * lost)
}

type keptLoad struct {
	shape *Shape
	gain  time.Duration
}

// KeepsKeys reports whether Settled is due when the transaction ends.
func (a *Account) KeepsKeys() bool { return a.kept != nil }

// Settled says what became of the transaction's kept keys. A hand-back costs more than
// their loads had gained. One may be a bad row's doing, so it takes two to rest a shape.
func (a *Account) Settled(handedBack bool) {
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	lost := map[*Shape]time.Duration{}
	for _, k := range a.kept {
		lost[k.shape] += k.gain
	}
	for s, gain := range lost {
		if !handedBack {
			s.handBacks = 0
		} else if s.handBacks++; s.handBacks > 1 {
			a.rest(s, oftenHandedBack, gain+bracket)
		}
	}
	a.kept = nil
}

func (a *Account) warmUp(s *Shape) {
	a.warm, s.warm = true, true
	s.table.warm, s.table.forgone, s.table.reading = s.table.warm || !s.ownFacts, 0, time.Time{}
}

// Ran takes the rows of the load that was judged last, and left to Postgres. Either goroutine may call it.
func (a *Account) Ran(s *Shape, rows int64) {
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	if a.judged.Shape == s {
		a.record(&a.judged, rows)
	} else if s != nil {
		a.record(&Load{Shape: s, Bytes: s.lastBytes}, rows)
	}
}

func (a *Account) record(l *Load, rows int64) {
	s := l.Shape
	if s == nil { // nothing is judged under a floor of 1
		return
	}
	if l.estimate > 0 {
		s.correction = float64(max(rows, 1)) / float64(l.estimate)
	}
	if l.listed() > 0 {
		s.stored = min(1, float64(rows)/float64(l.listed()))
	}
	s.ran, s.lastRows, s.lastBytes, s.cutOut = true, rows, l.Bytes, false
	if s.smallRuns++; a.couldPay(l, rows) {
		s.smallRuns, s.everLarge = 0, true
	}
}

// Reconfigured says that the connection has changed a setting, a right or a definition. Any goroutine may call it.
func (a *Account) Reconfigured() {
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	a.changed = a.policy.now()
}
