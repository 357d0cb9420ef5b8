package bulk

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"pgsluice/internal/link"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/statement"
)

// enclosedResult undoes Plan.EnclosedSQL, for a load that is an INSERT in a query's WITH.
type enclosedResult struct {
	description    []byte // the RowDescription of the client's own statement
	stored, listed int64
}

// sendEnclosedTwin prepares the stand-in for such a load. The server has described the
// client's own text by now, so any error in that has been reported as the client wrote it.
func (a *attempt) sendEnclosedTwin(route link.Route, name string, statement *statement.Statement, types, description []byte) error {
	s, plan := a.session, a.bracket.Plan()
	var returned []string
	if sql := plan.Returning().EnclosedColumnsSQL(statement); sql != "" {
		probe := link.Route{Handler: link.HandlerFunc(func(kind byte, body []byte) {
			if kind == wire.RowDescription {
				eachColumn(body, func(name, _ []byte) { returned = append(returned, string(name)) })
			}
			onlyErrors(route).Handler.Reply(kind, body)
		})}
		s.Server.SendPrepare(probe.Handler, loadName, sql, types)
		s.Server.SendDescribe(probe, 'S', loadName)
		s.Server.SendClose(probe, 'S', loadName)
		if err := a.bracket.Driver.Wait(); err != nil {
			return err
		}
	}
	a.enclosed = &enclosedResult{description: description}
	s.Server.SendPrepare(onlyErrors(route).Handler, name, plan.Returning().EnclosedSQL(statement, returned, int(binary.BigEndian.Uint16(description))), types)
	return nil
}

// enclosedReply takes the replies that differ from those to a plain twin, and reports whether this was one.
func (r *results) enclosedReply(kind byte, body []byte) bool {
	e, held, plan := r.at.enclosed, r.at.replies, r.at.bracket.Plan()
	switch kind {
	case wire.DataRow:
		r.values, _ = wire.ViewDataRow(r.values[:0], body)
		own, mark := len(r.values)-plan.Returning().StoredColumns(), held.beginResult()
		if !plan.Returning().IsStored(r.values[own:]) {
			e.listed++
			held.addRow(body, r.values[:own])
			break
		}
		e.stored++
		r.at.bracket.AddRow(mark, r.values[own:])
		r.at.trace.Progress(e.stored)
	case wire.CommandComplete:
		held.addTag(fmt.Appendf(nil, "SELECT %d\x00", e.listed))
		held.rows = e.stored
		r.at.bracket.AddStatements(1)
		r.at.bracket.AddStored(wire.TagRows(body) - e.listed)
	case wire.RowDescription:
		held.add(kind, withFormatsOf(e.description, body))
	default:
		return false
	}
	return true
}

// eachColumn visits the columns of a RowDescription's body.
func eachColumn(body []byte, visit func(name, fixed []byte)) {
	for rest := body[2:]; len(rest) > 0; rest = rest[fixedPart:] {
		var name []byte
		name, rest, _ = wire.CutString(rest)
		visit(name, rest[:fixedPart])
	}
}

// withFormatsOf returns a copy of a statement's RowDescription, with the format codes of a portal's first columns.
func withFormatsOf(statement, portal []byte) []byte {
	var formats []byte
	eachColumn(portal, func(_, fixed []byte) { formats = append(formats, fixed[fixedPart-2:]...) })
	description := bytes.Clone(statement)
	eachColumn(description, func(_, fixed []byte) { formats = formats[copy(fixed[fixedPart-2:], formats):] })
	return description
}

// storeEnclosed is Store for such a load.
func (q *queryAdapter) storeEnclosed() error {
	s, held := q.at.session, q.at.replies
	route := link.Route{Handler: &results{at: q.at, simple: true}}
	original := link.Route{Handler: link.HandlerFunc(func(kind byte, body []byte) {
		if kind == wire.RowDescription {
			held.description = bytes.Clone(body)
		} else {
			route.Handler.Reply(kind, body)
		}
	})}
	s.Server.SendPrepare(original.Handler, "", string(q.text), nil)
	s.Server.SendDescribe(original, 'S', "")
	if err := q.at.bracket.Driver.Wait(); err != nil {
		return err
	}
	description := held.description
	if err := q.at.sendEnclosedTwin(route, "", &q.at.load.statements[0], nil, description); err != nil {
		return err
	}
	s.Server.SendBind(route, "", "", link.NoArguments, q.at.resultFormats(nil, nil, int(binary.BigEndian.Uint16(description))))
	s.Server.SendExecute(route, "")
	s.Server.SendClose(route, 'S', "")
	return nil
}
