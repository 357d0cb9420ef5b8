package loads

import (
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
)

// The differences from a direct connection that a case may tolerate. The manual lists them.
var (
	// An error that the proxy composes cannot know the line of the server's source.
	withoutSourceLine = blanking(func(e *pgproto3.ErrorResponse) { e.Line = 0 })
	// A wait that fails names the query that waited: the proxy's lookup, not Postgres's.
	withoutContext = blanking(func(e *pgproto3.ErrorResponse) { e.Where = "" })
	// A deleted parent breaks a deferred key at both its ends, and the error may name either.
	namingEitherEnd = blanking(func(e *pgproto3.ErrorResponse) { e.Message, e.Detail, e.Line = "", "", 0 })
)

// namingAnyOf lets an error name whichever of the bad rows, given as "table key".
// COPY data does not show in which order Postgres would have come to them.
func namingAnyOf(rows ...string) func(Replies) Replies {
	return blanking(func(e *pgproto3.ErrorResponse) {
		for _, row := range rows {
			if table, key, _ := strings.Cut(row, " "); e.TableName == table && strings.Contains(e.Detail, "=("+key+")") {
				e.Message, e.Detail, e.TableName, e.ConstraintName = "", "", "", ""
			}
		}
	})
}

// onlyErrorAndStatus is withoutContext for a pipeline too, where a wait that
// fails belongs to the whole run and to no one row of it.
func onlyErrorAndStatus(replies Replies) Replies {
	return slices.DeleteFunc(withoutContext(replies), func(r Reply) bool { return r.Type != Error && r.Type != Ready })
}

func blanking(blank func(*pgproto3.ErrorResponse)) func(Replies) Replies {
	return func(replies Replies) Replies {
		for i, reply := range replies {
			if reply.Type == Error {
				fields := *reply.Fields
				blank(&fields)
				replies[i].Text = fmt.Sprintf("%+v", fields)
			}
		}
		return replies
	}
}
