package bulk

import (
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/link"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/statement"
)

// loadName is the private statement that stands in for the client's.
const loadName = "pgsluice_load"

// results handles the replies to the client's statement with our RETURNING on
// it: the keys go to the check, and the rest is held as the client would have had it.
type results struct {
	at     *attempt
	simple bool // the statement came in a Query
	// shift is how many characters of a Query come before the statement.
	shift int
	// parsed and described make up the replies to messages that were not sent.
	parsed, described bool
	midBind           bool // this Bind has had a notice already
	values            [][]byte
}

// Reply implements link.Handler.
func (r *results) Reply(kind byte, body []byte) {
	held := r.at.replies
	if r.parsed && !r.midBind {
		held.add(wire.ParseComplete)
	}
	r.midBind = kind == wire.NoticeResponse
	if r.at.enclosed != nil && r.enclosedReply(kind, body) {
		return
	}
	switch kind {
	case wire.DataRow:
		r.values, _ = wire.ViewDataRow(r.values[:0], body)
		own := len(r.values) - r.at.bracket.Plan().Returning().StoredColumns()
		r.at.bracket.AddRow(held.beginResult(), r.values[own:])
		if own > 0 {
			held.addRow(body, r.values[:own])
		}
		held.rowsSeen++
		r.at.trace.Progress(held.rowsSeen)
	case wire.CommandComplete:
		r.at.addTag(body)
	case wire.BindComplete:
		if !r.simple {
			held.add(kind)
		}
		if r.described {
			held.add(wire.NoData)
		}
	case wire.RowDescription:
		if description := withoutLastColumns(body, r.at.bracket.Plan().Returning().StoredColumns()); r.simple {
			held.description = description
		} else {
			held.add(kind, description)
		}
	case wire.NoticeResponse:
		held.add(kind, shifted(body, r.shift))
	case wire.ErrorResponse:
		r.at.bracket.Driver.Fail(&driver.Failure{Report: shifted(body, r.shift), At: held.length()})
	}
}

// sendTwin prepares the client's statement with our RETURNING on it.
func (a *attempt) sendTwin(route link.Route, name string, statement *statement.Statement, types []byte) {
	a.session.Server.SendClose(route, 'S', name)
	a.session.Server.SendParse(route, name, types, statement.SQL[:statement.End], []byte(a.bracket.Plan().Returning().Suffix(statement)))
}

// resultFormats appends the client's formats for its columns, then binary for ours.
func (a *attempt) resultFormats(dst, asked []byte, columns int) []byte {
	for i := range columns {
		switch len(asked) {
		case 0:
			dst = append(dst, 0, 0)
		case 2:
			dst = append(dst, asked...)
		default:
			dst = append(dst, asked[2*i:2*i+2]...)
		}
	}
	for range a.bracket.Plan().Returning().StoredColumns() {
		dst = append(dst, 0, 1)
	}
	return dst
}
