package bulk

import (
	"bytes"

	"pgsluice/internal/link"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/statement"
)

// The server gathers all of a RETURNING before it sends any, on disk if need
// be. Inside COPY (…) TO STDOUT it sends each row as it is stored.

const (
	streamPrefix = "COPY ("
	streamSuffix = ") TO STDOUT (FORMAT binary)"
)

// maxStreamedText keeps it cheap to plan the statement twice.
const maxStreamedText = 8 << 10

// streams reports whether the Query is an INSERT … SELECT that may be wrapped, with no empty statement before it.
// The server does not count a COPY TO as a write when it logs.
func (q *queryAdapter) streams() bool {
	insert := &q.statements[0]
	return insert.Verb == statement.Insert && q.rows == statement.UnknownRows && !q.several && !insert.Returning &&
		insert.End <= maxStreamedText && !bytes.Contains(insert.SQL[:insert.End], []byte(";")) && !q.engine.Environment().LogsOnlyWrites
}

// lockSources binds the bare statement, and does not run it. A COPY takes its snapshot before
// it waits for its tables' locks, and so would miss what their holders then commit.
func (q *queryAdapter) lockSources() {
	s, insert := q.session, &q.statements[0]
	var notices [][]byte // the COPY repeats them, if it comes to that
	route := link.Route{Handler: link.HandlerFunc(func(kind byte, body []byte) {
		switch rest := (&results{attempt: q.attempt, simple: true}); {
		case kind == wire.NoticeResponse && len(notices) < maxStreamedText:
			notices = append(notices, bytes.Clone(body))
		case kind == wire.ErrorResponse:
			for _, notice := range notices {
				rest.Reply(wire.NoticeResponse, notice)
			}
			rest.Reply(kind, body)
		}
	})}
	q.sendTwin(route, "", insert, nil)
	s.SendBind(route, "", "", link.NoArguments, nil)
}

func (q *queryAdapter) storeStreamed() {
	q.lockSources()
	s, insert := q.session, &q.statements[0]
	rows := &results{attempt: q.attempt, simple: true, shift: -len(streamPrefix)}
	route := link.Route{Handler: link.HandlerFunc(func(kind byte, body []byte) {
		switch kind {
		case wire.CopyData:
			if row := bytes.TrimPrefix(body, []byte(copyHeader)); string(row) != copyTrailer {
				rows.Reply(wire.DataRow, row)
			}
		case wire.CommandComplete:
			rows.Reply(kind, insertTag(wire.TagRows(body)))
		default:
			rows.Reply(kind, body)
		}
	})}
	s.SendClose(route, 'S', "")
	s.SendParse(route, "", nil, []byte(streamPrefix), insert.SQL[:insert.End], []byte(q.bracket.Plan().Returning().Suffix(insert)+streamSuffix))
	s.SendBind(route, "", "", link.NoArguments, nil)
	s.SendExecute(route, "")
	s.SendClose(route, 'S', "")
}
