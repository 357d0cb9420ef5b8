package engine

import (
	"errors"
	"testing"
	"time"

	"pgsluice/internal/engine/driver"
	"pgsluice/internal/engine/gate"
	"pgsluice/internal/link"
	"pgsluice/internal/wire"
)

const (
	goodLoad = "INSERT INTO c VALUES (1), (2), (NULL)"
	badLoad  = "INSERT INTO c VALUES (1), (9)"
)

func TestAGoodLoadGoesThroughEachPhase(t *testing.T) {
	r := admit(t, family, goodLoad)
	r.wantPhase(admitted)
	r.open()
	r.wantPhase(storing)
	must(t, r.store())
	must(t, r.discharge())
	r.wantPhase(checking)
	r.release()
	r.wantPhase(released)
	if code, rows := r.commit(); code != "" || rows != 3 {
		t.Errorf("the commit gave %q and %d rows", code, rows)
	}
	if r.Free(); r.budget.Used() != 0 {
		t.Errorf("%d bytes are still reserved", r.budget.Used())
	}
}

func TestABadKeyFailsAtItsRowsMark(t *testing.T) {
	r := admit(t, family, badLoad)
	r.wantFailure(r.Run(), "23503", 7)
}

func TestRowsThatWereCountedMustBeSeen(t *testing.T) {
	r := admit(t, family, badLoad)
	r.hideRows = true
	r.wantFailure(r.Run(), "XX000", driver.LastResult)
}

func TestRowsKnownAheadMustMatchTheServersCount(t *testing.T) {
	r := admit(t, family, "INSERT INTO c VALUES (1), (9)")
	r.hideRows, r.knownAhead = true, []byte{1}
	r.wantFailure(r.Run(), driver.ErrRowsMissing.Code(), driver.LastResult)
}

func TestACancelBetweenStepsIsNotLost(t *testing.T) {
	r := admit(t, family, goodLoad)
	r.session.Turns.Cancel(func() {})
	r.wantFailure(r.Run(), "57014", driver.LastResult)
}

func TestTheStepsOfACheckShareOneTimeout(t *testing.T) {
	r := admit(t, family, goodLoad)
	r.conn.environment.StatementTimeout = time.Nanosecond
	r.wantFailure(r.Run(), "57014", driver.LastResult)
}

func wantPanic(t *testing.T, what string, f func()) {
	t.Helper()
	defer func() {
		if recover() == nil {
			t.Errorf("%s was allowed", what)
		}
	}()
	f()
}

func TestStepsOutOfOrderAreRefused(t *testing.T) {
	r := begin(t, family+"CREATE RULE r AS ON DELETE TO c DO NOTHING", goodLoad)
	if decline, err := r.Guard(r.session.Server.State()); decline == nil || err != nil {
		t.Fatalf("got %v, %v", decline, err)
	}
	r.wantPhase(guarding)
	wantPanic(t, "running a declined load", func() { _ = r.Run() })

	r = admit(t, family, badLoad)
	r.open()
	must(t, r.store())
	wantPanic(t, "a release before the check", r.release)
	r.phase = checking
	wantPanic(t, "a release with an obligation open", r.release)
}

func TestTheLinkRefusesToCommitAnUncheckedLoad(t *testing.T) {
	r := admit(t, family, badLoad)
	r.open()
	must(t, r.store())
	r.session.Server.Send(wire.Sync, link.Route{})
	if _, err := r.session.Server.Wait(); !errors.Is(err, link.ErrCheckOwed) || r.storedRows() != 0 {
		t.Errorf("got %v and %d rows", err, r.storedRows())
	}
}

func TestTheServerRefusesToCommitAnUncheckedLoad(t *testing.T) {
	for _, commit := range [][]string{nil, {"BEGIN", "COMMIT"}, {"BEGIN", "COMMIT AND CHAIN"}} {
		r := admit(t, family, badLoad)
		r.open()
		must(t, r.store())
		r.conn.triggers = gate.On
		var refusal wire.Report
		for _, sql := range commit {
			r.Driver.Queue(driver.Statement{SQL: sql, OnError: func(report wire.Report) { refusal = report }})
		}
		if code, rows := r.commit(); code+refusal.Code() != "22P02" || rows != 0 {
			t.Errorf("%q gave %q and %d rows", commit, code+refusal.Code(), rows)
		}
	}
}
