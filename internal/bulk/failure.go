package bulk

import (
	"errors"
	"strings"
	"syscall"

	"pgsluice/internal/wire"
)

// failure is an error that ends a load and its transaction, but not the connection.
type failure struct {
	report wire.Report
	// mark is how much of the held replies comes before it.
	mark int64
	// delivered says that the client has it already.
	delivered bool
}

func (f *failure) Error() string { return f.report.Error() }

var (
	errRulesChanged = wire.NewReport("ERROR", "40001", "pgsluice: a table's definition or privileges changed during the load").
			With(wire.FieldHint, "Nothing of the load was kept. Retry the transaction.")
	errNotRestored = wire.NewReport("ERROR", "XX000", "pgsluice: session_replication_role could not be restored").
			With(wire.FieldHint, "Nothing of the load was kept. SET pgsluice.mode = off to load natively.")
	errTimedOut = wire.NewReport("ERROR", "57014", "canceling statement due to statement timeout")
)

func storageError(err error) wire.Report {
	code := "58030"
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EFBIG) || errors.Is(err, syscall.EDQUOT) {
		code = "53100"
	}
	return wire.NewReport("ERROR", code, "pgsluice: "+err.Error()).
		With(wire.FieldHint, "Nothing of the load was kept. Free space in the proxy's --temp-dir, or SET pgsluice.mode = off to load natively.")
}

// fail records the load's first failure. A later error from the server only
// shows that the transaction has failed there too.
func (b *bracket) fail(f *failure) {
	if b.failure == nil {
		b.failure = f
		b.failed.Store(true)
	}
}

// failOwnStep passes off an error in one of our statements as the load's, which
// suits a cancel, a timeout or a deadlock. A name or a right that the guard saw
// and is now gone means that the rules have changed.
func (b *bracket) failOwnStep(body []byte) {
	report := wire.Report(body).With(wire.FieldPosition, "")
	if code := report.Code(); b.replies != nil && (strings.HasPrefix(code, "42") || code == "3F000") {
		report = errRulesChanged.With(wire.FieldDetail, "The proxy's check failed with SQLSTATE "+code+".")
	}
	b.fail(&failure{report: report, mark: b.replies.resultMark()})
}

// abort ends the load with an error of the proxy's, unless the server has one first.
func (b *bracket) abort(report wire.Report) error {
	if err := b.wait(); err != nil {
		return err
	}
	b.fail(&failure{report: report, mark: b.replies.resultMark()})
	return b.failure
}
