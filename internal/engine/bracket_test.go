package engine

import (
	"errors"
	"testing"
	"time"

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
	proof, err := r.check()
	must(t, err)
	r.wantPhase(checking)
	r.release(proof)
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
	r.wantFailure(r.Run(), "XX000", LastResult)
}

func TestForetoldRowsMustMatchTheServersCount(t *testing.T) {
	r := admit(t, family, "INSERT INTO c VALUES (1), (9)")
	r.hideRows, r.foretell = true, []byte{1}
	r.wantFailure(r.Run(), errRowsMissing.Code(), LastResult)
}

func TestACancelBetweenStepsIsNotLost(t *testing.T) {
	r := admit(t, family, goodLoad)
	r.session.Cancel(func() {})
	r.wantFailure(r.Run(), "57014", LastResult)
}

func TestTheStepsOfACheckShareOneTimeout(t *testing.T) {
	r := admit(t, family, goodLoad)
	r.environment.StatementTimeout = time.Nanosecond
	r.wantFailure(r.Run(), "57014", LastResult)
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
	if decline, err := r.Guard(r.session.State()); decline == nil || err != nil {
		t.Fatalf("got %v, %v", decline, err)
	}
	r.wantPhase(guarding)
	wantPanic(t, "running a declined load", func() { _ = r.Run() })

	r = admit(t, family, badLoad)
	r.open()
	must(t, r.store())
	wantPanic(t, "a release before the check", func() { r.release(proof{of: r.keys}) })
	r.phase = checking
	wantPanic(t, "a release without a proof", func() { r.release(proof{}) })
	wantPanic(t, "a release with another's proof", func() { r.release(proof{of: &keys{}}) })
}

func TestTheLinkRefusesToCommitAnUncheckedLoad(t *testing.T) {
	r := admit(t, family, badLoad)
	r.open()
	must(t, r.store())
	r.session.Send(wire.Sync, link.Route{})
	if _, err := r.session.Wait(); !errors.Is(err, link.ErrCheckOwed) || r.storedRows() != 0 {
		t.Errorf("got %v and %d rows", err, r.storedRows())
	}
}

func TestTheServerRefusesToCommitAnUncheckedLoad(t *testing.T) {
	for _, commit := range [][]string{nil, {"BEGIN", "COMMIT"}, {"BEGIN", "COMMIT AND CHAIN"}} {
		r := admit(t, family, badLoad)
		r.open()
		must(t, r.store())
		r.session.SettleCheck()
		var refusal wire.Report
		for _, sql := range commit {
			r.queue(statement{sql: sql, onError: func(report wire.Report) { refusal = report }})
		}
		if code, rows := r.commit(); code+refusal.Code() != "22P02" || rows != 0 {
			t.Errorf("%q gave %q and %d rows", commit, code+refusal.Code(), rows)
		}
	}
}
