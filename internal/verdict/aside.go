package verdict

import (
	"cmp"

	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
)

// aside is a catalog.Querier for a connection that owes its client nothing. Each query is a short
// transaction of its own or, inside the client's, runs under a savepoint that is then rolled back.
type aside struct {
	session *session.Session
	inBlock bool
	lost    error
}

const asideSavepoint = "SAVEPOINT pgsluice_aside"

var asideSettingsSQL = "SELECT " + rewrite.SetCall("statement_timeout", "2000") + ", " + rewrite.SetCall("jit", "off")

func (q *aside) Query(sql string) ([][][]byte, error) {
	s := q.session
	var before, result, after session.Result
	if q.inBlock {
		s.SendQuery(&before, asideSavepoint)
	}
	s.SendQuery(&before, asideSettingsSQL)
	s.SendQuery(&result, sql)
	q.sync(&result)
	if before.Failure != nil {
		result.Failure = before.Failure
	}
	switch {
	case q.lost != nil:
	case q.inBlock:
		s.SendQuery(&after, "ROLLBACK TO "+asideSavepoint)
		s.SendQuery(&after, "RELEASE "+asideSavepoint)
		q.sync(&after)
	case result.Failure != nil:
		s.CloseQuery(&after)
		q.sync(&after)
	}
	if result.Failure != nil {
		return nil, cmp.Or[error](q.lost, result.Failure)
	}
	return result.Rows, q.lost
}

func (q *aside) sync(result *session.Result) {
	q.session.Server.Send(wire.Sync, link.Route{Handler: result})
	_, q.lost = q.session.Server.Wait()
}
