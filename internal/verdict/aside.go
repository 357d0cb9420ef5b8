package verdict

import (
	"cmp"

	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/wire"
	"pgsluice/rewrite"
)

// aside is a catalog.Querier for an idle connection. Each query is a short transaction of its own.
type aside struct {
	session *session.Session
	lost    error
}

var asideSettingsSQL = "SELECT " + rewrite.SetCall("statement_timeout", "2000") + ", " + rewrite.SetCall("jit", "off")

func (q *aside) Query(sql string) ([][][]byte, error) {
	s := q.session
	var before, result, after session.Result
	s.SendQuery(&before, asideSettingsSQL)
	s.SendQuery(&result, sql)
	if q.sync(&result); before.Failure != nil {
		result.Failure = before.Failure
	}
	if result.Failure == nil {
		return result.Rows, q.lost
	}
	if q.lost == nil {
		s.CloseQuery(&after)
		q.sync(&after)
	}
	return nil, cmp.Or[error](q.lost, result.Failure)
}

func (q *aside) sync(result *session.Result) {
	q.session.Server.Send(wire.Sync, link.Route{Handler: result})
	_, q.lost = q.session.Server.Wait()
}
