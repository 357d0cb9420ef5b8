package driver

import (
	"errors"
	"strings"
	"syscall"

	"pgsluice/internal/link"
	"pgsluice/internal/wire"
)

// Mark says where among a load's replies an error belongs. The adapter gives meaning to those from 0 up.
type Mark int64

// The marks of an error that belongs to no particular row.
const (
	LastResult Mark = -1 // in place of the latest statement's result
	AtCommit   Mark = -2 // after that result, in place of its tag
)

// Failure is an error that ends a load and its transaction, but not the connection.
type Failure struct {
	Report wire.Report
	At     Mark
}

func (f *Failure) Error() string { return f.Report.Error() }

// OptOutHint ends the hint of an error that only the proxy can give.
const OptOutHint = "SET pgsluice.mode = off to load natively."

// The errors that the engine makes for itself.
var (
	ErrRulesChanged = wire.NewReport("ERROR", "40001", "pgsluice: a table's definition or privileges changed during the load").
			With(wire.FieldHint, "Nothing of the load was kept. Retry the transaction.")
	ErrNotSwitched = wire.NewReport("ERROR", "XX000", "pgsluice: session_replication_role could not be restored").
			With(wire.FieldHint, "Nothing of the load was kept. "+OptOutHint)
	ErrRowsMissing = wire.NewReport("ERROR", "XX000", "pgsluice: the table does not hold the rows that the load counted").
			With(wire.FieldHint, "Nothing of the load was kept. "+OptOutHint)
	ErrTimedOut = wire.NewReport("ERROR", "57014", "canceling statement due to statement timeout")
)

// StorageError is the report for a temporary file that could not be written or read.
func StorageError(err error) wire.Report {
	code := "58030"
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EFBIG) || errors.Is(err, syscall.EDQUOT) {
		code = "53100"
	}
	return wire.NewReport("ERROR", code, "pgsluice: "+err.Error()).
		With(wire.FieldHint, "Nothing of the load was kept. Free space in the proxy's --temp-dir, or "+OptOutHint)
}

// Fail records the load's first failure. A later error from the server only
// shows that the transaction has failed there too. A handler may call it.
func (d *Driver) Fail(f *Failure) {
	if d.failure == nil {
		d.failure = f
		d.hasFailed.Store(true)
	}
}

// Forgive forgets the failure of work that is about to be rolled back. The server must have answered everything.
func (d *Driver) Forgive() {
	d.failure, d.followUp = nil, nil
	d.hasFailed.Store(false)
}

// Failed reports, without waiting, whether the load is known to have failed.
func (d *Driver) Failed() bool { return d.hasFailed.Load() }

// FailStep passes off an error in one of our statements as the load's, which
// suits a cancel, a timeout or a deadlock. A name or a right that the guard saw
// and is now gone means that the rules have changed.
func (d *Driver) FailStep(body []byte) {
	report := wire.Report(body).With(wire.FieldPosition, "")
	if code := report.Code(); strings.HasPrefix(code, "42") || code == "3F000" {
		report = ErrRulesChanged.With(wire.FieldDetail, "The proxy's check failed with SQLSTATE "+code+".")
	}
	d.Fail(&Failure{Report: report, At: LastResult})
}

// FailWith ends the load with an error of the proxy's, unless the server has one first.
func (d *Driver) FailWith(report wire.Report) error { return d.FailAt(report, LastResult) }

// FailAt is FailWith for the error of one row.
func (d *Driver) FailAt(report wire.Report, at Mark) error {
	d.followUp = nil
	if err := d.Wait(); err != nil {
		return err
	}
	d.Fail(&Failure{Report: report, At: at})
	return d.failure
}

// abortSQL fails as it is parsed, and says why in the server's log.
const abortSQL = "SELECT 'pgsluice rolls this load back'::pg_catalog.int4"

var errNotAborted = errors.New("the server did not fail the transaction of a failed load")

// FailTransaction leaves the server skipping all up to the next Sync.
func (d *Driver) FailTransaction() error {
	state, err := d.link.Server.Wait()
	if err == nil && !state.Skipping {
		d.Prepared = nil
		d.Queue(Statement{SQL: abortSQL, OnError: func(wire.Report) {}})
		state, err = d.link.Server.Wait()
	}
	if err == nil && !state.Skipping {
		return errNotAborted
	}
	return err
}

// Conclude makes a *Failure the server's too, or else pushes out what is queued, which a pooler may not do for a Query.
func (d *Driver) Conclude(err error) error {
	if _, isFailure := errors.AsType[*Failure](err); isFailure {
		if lost := d.FailTransaction(); lost != nil {
			return lost
		}
	}
	if d.sentAny {
		d.link.Server.Send(wire.Flush, link.Route{})
	}
	return err
}
