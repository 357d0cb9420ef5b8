package worth

import (
	"slices"
	"time"

	"pgsluice/rewrite/reason"
)

// One deleted row can reach a million, so a DELETE is weighed by the tables that its keys lead to.

const (
	// nativeAction is one query of Postgres's delete triggers, on any major, and scannedRow one row of a scan.
	nativeAction = 8 * time.Microsecond
	scannedRow   = 40 * time.Nanosecond
	// deleteStep is one statement of the proxy's along one key. reachedTable is a table's share of each bracket's fingerprints.
	deleteStep   = 250 * time.Microsecond
	reachedTable = 100 * time.Microsecond
	// reachQuestion is AskTable for a DELETE.
	reachQuestion = 1500 * time.Microsecond

	// A try that may come to nothing waits until it costs no more than this part of what Postgres would spend, or has spent.
	riskedShare = 4

	reachLife = time.Minute
	// bytesPerKey is for a DELETE too long to explain, which lists its keys.
	bytesPerKey = 16
)

// Referrer is one key that a DELETE reaches.
type Referrer struct {
	// Parents is how many of the key's parents go for each row that the statement deletes.
	Parents float64
	// Queries is how many Postgres runs for each of those.
	Queries int
	// ScannedRows is the size of the child, if the key has no index.
	ScannedRows int64
	// Refuses says that a single child would make the try come to nothing.
	Refuses bool
}

// Reach is the answer to AskTable for a DELETE.
type Reach struct {
	Keys   []Referrer
	Tables int
	Rows   int64 // of the target, or 0 if that is not known
}

// reach is a table's, and what its deletes have forgone.
type reach struct {
	Reach
	asked   time.Time
	forgone time.Duration
}

// outlook is what deleting some rows would cost Postgres beside the rows themselves, and the proxy.
type outlook struct {
	native, own time.Duration
	queries     float64
}

func (a *Account) outlook(s *Shape, rows int64) (o outlook) {
	r := &s.table.reach
	o.own = bracket + a.trips(bracketTrips+2) + time.Duration(r.Tables)*reachedTable
	for _, key := range r.Keys {
		parents := min(float64(rows)*key.Parents, manyRows)
		scan := float64(time.Duration(key.ScannedRows) * scannedRow)
		o.queries += parents * float64(key.Queries)
		o.native += time.Duration(min(parents*(float64(key.Queries)*float64(nativeAction)+scan), float64(time.Hour)))
		o.own += time.Duration(min(parents, 1)*(float64(deleteStep)+scan) + parents*float64(ownCheck))
	}
	return o
}

// DeleteSpares estimates the queries that Postgres runs for the keys of these deleted rows, and the rows that all but one scan for each key read.
func (a *Account) DeleteSpares(l *Load, rows int64) (queries, scannedRows float64) {
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	for _, key := range l.Shape.table.reach.Keys {
		parents := min(float64(rows)*key.Parents, manyRows)
		queries, scannedRows = queries+parents*float64(key.Queries), scannedRows+max(parents-1, 0)*float64(key.ScannedRows)
	}
	return queries, scannedRows
}

func (a *Account) deletePays(s *Shape, rows int64) bool {
	o := a.outlook(s, rows)
	return o.native > o.own || a.told() && len(s.table.reach.Keys) > 0 && rows >= a.policy.floor
}

// JudgeDelete is Judge for a DELETE.
func (a *Account) JudgeDelete(l *Load) Step {
	if a.policy.floor <= 1 {
		return Try
	}
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	s, r, now := l.Shape, &l.Shape.table.reach, a.policy.now()
	// Without its reach nothing shows whether a DELETE takes microseconds or hours, so an old answer is renewed whatever the account says.
	if !l.asked && !l.NoQuestions && (now.Sub(r.asked) > reachLife || a.changed.After(r.asked) && a.affords(reachQuestion)) {
		return AskTable
	}
	if a.wantsEstimate(l) {
		return Explain
	}
	if l.sized {
		s.deleted, s.deletedBytes = l.Rows, l.Bytes
	}
	if l.Rows = max(s.deleted, 1); l.Bytes > maxExplained {
		l.Rows = int64(l.Bytes / bytesPerKey)
	}
	if !a.deletePays(s, l.Rows) {
		return Pass
	}
	o := a.outlook(s, l.Rows)
	cold := a.coldDelete(l)
	stake := o.own + cold
	if !s.deleteHeld && slices.ContainsFunc(r.Keys, func(key Referrer) bool { return key.Refuses }) {
		stake *= riskedShare
	}
	switch {
	case a.told():
	case s.decline != nil && now.Before(s.notBefore) && o.native < timeShare*(o.own+cold):
		l.Obstacle = s.decline
		return Pass
	case o.native+r.forgone < stake:
		r.forgone += o.native - o.own
		return Pass
	}
	return Try
}

// wantsEstimate reports whether the planner's estimate could change the answer, and is due.
func (a *Account) wantsEstimate(l *Load) bool {
	s, r := l.Shape, &l.Shape.table.reach
	switch one := a.outlook(s, 1); {
	case l.sized || l.NoQuestions || !a.mayExplain(l) || len(r.Keys) == 0:
		return false
	case one.native > one.own+a.coldDelete(l) || r.Rows > 0 && !a.deletePays(s, 2*r.Rows):
		return false
	case s.sized.IsZero() || l.Bytes > 2*s.deletedBytes || a.deletePays(s, s.deleted):
		return true
	}
	return (s.deleted > 1 || a.policy.now().Sub(s.sized) > sizeLife) && a.affords(a.explaining(l))
}

func (a *Account) coldDelete(l *Load) time.Duration {
	if l.Shape.warm {
		return a.backendCost()
	}
	return a.backendCost() + 3*coldFacts + a.trips(coldTrips) + time.Duration(l.Shape.table.reach.Tables)*partitionRead
}

// DeleteMayPay is MayPay for a DELETE.
func (a *Account) DeleteMayPay(l *Load) bool {
	if a.policy.floor <= 1 {
		return true
	}
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	s := l.Shape
	if s.table.reach.asked.IsZero() || a.wantsEstimate(l) {
		a.add(-question - a.trips(bracketTrips))
		return true
	}
	return a.deletePays(s, max(s.deleted, 1, int64(l.Bytes/bytesPerKey)))
}

// Reached takes the answer to a DELETE's AskTable. A question that was refused has the zero Reach.
func (a *Account) Reached(l *Load, answer Reach) {
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	a.add(-reachQuestion - a.trips(1))
	r := &l.Shape.table.reach
	r.Reach, r.asked, l.asked = answer, a.policy.now(), true
}

// Deleted takes the outcome of a DELETE's try: how many queries it has spared Postgres.
func (a *Account) Deleted(l *Load, queries int64) {
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	s, o := l.Shape, a.outlook(l.Shape, l.Rows)
	share := min(1, float64(queries)/max(o.queries, 1))
	gain := time.Duration(share*float64(o.native)) - o.own
	a.add(gain - a.coldDelete(l))
	a.warm, s.warm, s.deleteHeld = true, true, true
	if s.decline, s.table.reach.forgone = nil, 0; gain < 0 {
		s.decline, s.notBefore = littleGain, a.policy.now().Add(timeShare*o.own)
	}
}

// DeleteDeclined takes the reason why a DELETE's try came to nothing, before it ran or after.
func (a *Account) DeleteDeclined(l *Load, decline *reason.Decline) {
	a.policy.mu.Lock()
	defer a.policy.mu.Unlock()
	s := l.Shape
	lost := a.outlook(s, l.Rows).own + a.coldDelete(l)
	a.add(-lost)
	a.warm, s.warm, s.deleteHeld = true, true, false
	if s.table.reach.forgone = 0; decline.Code != reason.ProtocolState.Code {
		a.rest(s, decline, lost)
	}
}
