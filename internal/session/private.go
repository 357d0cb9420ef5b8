package session

import (
	"bytes"

	"pgsluice/internal/link"
	"pgsluice/internal/wire"
)

// privateName names the statement of a one-off query. The unnamed one would replace the client's.
const privateName = "pgsluice_query"

// Result collects the replies to statements of the proxy's own, and drops
// their notices. Read it after Wait.
type Result struct {
	Rows    [][][]byte
	Count   int64       // from the command tags
	Failure wire.Report // the error, after which the server skips to the next Sync
}

// Reply implements link.Handler.
func (r *Result) Reply(kind byte, body []byte) {
	switch kind {
	case wire.DataRow:
		row, _ := wire.ViewDataRow(nil, bytes.Clone(body))
		r.Rows = append(r.Rows, row)
	case wire.CommandComplete:
		r.Count += wire.TagRows(body)
	case wire.ErrorResponse:
		r.Failure = bytes.Clone(body)
	}
}

// SendQuery queues sql, with no Sync, leaving nothing behind on the server.
func (s *Session) SendQuery(handler link.Handler, sql string) {
	s.Server.SendPrepare(handler, privateName, sql, nil)
	s.Server.SendRun(handler, privateName, link.NoArguments, nil)
	s.CloseQuery(handler)
}

// CloseQuery queues the last step of SendQuery, which the server skips after an error.
func (s *Session) CloseQuery(handler link.Handler) {
	s.Server.SendClose(link.Route{Handler: handler}, 'S', privateName)
}

// Query runs sql in the client's transaction, with no Sync, and implements
// catalog.Querier. The State must be Usable. If the server fails the statement
// the error is a wire.Report; any other error means that the connection is lost.
func (s *Session) Query(sql string) ([][][]byte, error) {
	var result Result
	s.SendQuery(&result, sql)
	if _, err := s.Server.Wait(); err != nil {
		return nil, err
	}
	if result.Failure != nil {
		return nil, result.Failure
	}
	return result.Rows, nil
}
