package faults

import (
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/e2e/harness"
)

// Every load has three rows. The second has goodKey or badKey.
const (
	loadRows = "3"
	goodKey  = 2
	badKey   = 9
)

// load is sent in one piece, so its Sync or COMMIT is with the proxy from the start.
type load struct {
	name     string
	messages func(key int) []harness.Message
	readies  int    // how many ReadyForQuery end it
	ack      string // the tag that acknowledges it; for "", a ReadyForQuery with no error does
}

func values(key int) string { return fmt.Sprintf("INSERT INTO c VALUES (1, 1), (2, %d), (3, 3)", key) }

func synced(statements ...[]harness.Message) []harness.Message {
	return append(slices.Concat(statements...), &pgproto3.Sync{})
}

var loads = []load{
	{"copy", func(key int) []harness.Message {
		data := harness.CopyData(fmt.Sprintf("1\t1\n2\t%d", key), "\n3\t3\n")
		return slices.Concat([]harness.Message{harness.Q("COPY c FROM STDIN")}, data, []harness.Message{&pgproto3.CopyDone{}})
	}, 1, "COPY 3"},
	{"values", func(key int) []harness.Message {
		return []harness.Message{harness.Q(values(key))}
	}, 1, "INSERT 0 3"},
	{"select", func(key int) []harness.Message {
		return synced(harness.Statement("INSERT INTO c SELECT k, k FROM unnest($1::int[]) k RETURNING id", fmt.Sprintf("{1,%d,3}", key)))
	}, 1, ""},
	{"pipeline", func(key int) []harness.Message {
		const insert = "INSERT INTO c VALUES ($1, $2)"
		return synced(harness.Statement(insert, 1, 1), harness.Statement(insert, 2, key), harness.Statement(insert, 3, 3))
	}, 1, ""},
	{"deferred", func(key int) []harness.Message {
		// Should a fault hit BEGIN, the INSERT commits by itself, and COMMIT only warns.
		return []harness.Message{harness.Q("BEGIN; SET CONSTRAINTS ALL DEFERRED"), harness.Q(values(key)), harness.Q("COMMIT")}
	}, 3, "COMMIT"},
}

// outcome is what a client can conclude from its replies.
type outcome string

const (
	acknowledged outcome = "acknowledged"
	refused      outcome = "refused"
	unknown      outcome = "unknown"
)

func (l load) outcome(replies harness.Replies) outcome {
	failed := slices.ContainsFunc(replies.OfType(harness.Error), func(r harness.Reply) bool { return r.Fields.Severity == "ERROR" })
	switch {
	case failed && l.readies > 1 && replies[0].Type == harness.Error:
		return unknown
	case failed:
		return refused
	case slices.Contains(replies.Tags(), l.ack), l.ack == "" && len(replies.OfType(harness.Ready)) == l.readies:
		return acknowledged
	}
	return unknown
}
