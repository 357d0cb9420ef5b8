package loads

import (
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
)

const twoGoodRows = "INSERT INTO c VALUES (1, 1), (2, 2)"

func TestProtocol(t *testing.T) {
	t.Parallel()
	const returning = "INSERT INTO c VALUES (1, 1), (2, 2), (3, {k}) RETURNING id"
	CompareAll(t, []Case{
		{Name: "replies arrive with no Sync", Setup: family, Errors: "22012", Script: Steps(
			Flushed(RowDescription, Parse("", "SELECT 1"), DescribeStatement("")),
			Send(Statement("SELECT 1/0")...), Await(Error), Synced())},
		{Name: "a bad key arrives with no Sync or Flush", Setup: family, Errors: orphan,
			Script: Steps(Send(Statement("INSERT INTO c VALUES (1, 1), (2, 9)")...), Await(Error), Synced())},
		{Name: "a good load, then an error, under one Sync", Setup: family, Errors: "22012", Want: Accelerated,
			Script: Synced(append(Statement(twoGoodRows), Statement("SELECT 1/0")...)...)},
		{Name: "an error, then a load, under one Sync", Setup: family, Errors: "22012 22012", Want: Native, Script: Steps(
			Synced(append(Statement("SELECT 1/0"), Statement(twoGoodRows)...)...),
			Flushed(Error, Statement("SELECT 1/0")...), Send(Q(twoGoodRows)), Synced(Statement(twoGoodRows)...))},
		{Name: "a bad load, then a write, under one Sync", Setup: family, Errors: orphan, Want: Batched,
			Script: Synced(append(Statement("INSERT INTO c VALUES (1, 1), (2, 9)"), Statement("INSERT INTO p VALUES (4)")...)...)},
		{Name: "a load is not committed before its Sync", Setup: family, Want: Batched,
			Script: Steps(Flushed(CommandComplete, Statement(twoGoodRows)...), hangUp)},
		{Name: "a Query commits though the client has gone", Setup: family, Script: Steps(
			Send(Q(twoGoodRows), &pgproto3.Terminate{}), Await(Closed))},
		accelerated("Queries sent without waiting", family, func(key string) Step {
			return Steps(Send(Q("SELECT 1"), Q(twoGoodRows), Q(fill(returning, key)), Q(twoGoodRows), Q("SELECT count(*) FROM c")),
				Await(Ready, Ready, Ready, Ready, Ready))
		}),
		passes("a Query inside an unfinished pipeline", family, func(key string) Step {
			return Steps(Send(Statement("INSERT INTO p SELECT max(id) + 10 FROM p")...), Query(fill(returning, key)))
		}),
		passes("a row limit on RETURNING", family, func(key string) Step {
			return Synced(Parse("", fill(returning, key)), Bind(""), &pgproto3.Execute{MaxRows: 2}, &pgproto3.Execute{MaxRows: 2})
		}),
		{Name: "a row limit that equals the row count", Setup: family, Want: Declined("protocol_state"),
			Script: Synced(Parse("", fill(returning, "3")), Bind(""), &pgproto3.Execute{MaxRows: 3}, Execute())},
		passes("a named portal", family, func(key string) Step {
			return Synced(Parse("", fill(returning, key)), &pgproto3.Bind{DestinationPortal: "k"}, &pgproto3.Execute{Portal: "k"})
		}),
		passes("Bind, Flush, wait, then Execute", family, func(key string) Step {
			return Steps(Flushed(BindComplete, Parse("", fill(returning, key)), Bind("")), Synced(DescribePortal(), Execute()))
		}),
		{Name: "Bind with no Execute", Setup: family, Want: Native, Script: Synced(Parse("", twoGoodRows), Bind(""), DescribePortal())},
		{Name: "the portal is described after it has run", Setup: family, Script: Steps(
			Synced(Parse("", twoGoodRows), Bind(""), Execute(), DescribePortal()),
			Synced(Parse("", fill(returning, "3")), Bind(""), Execute(), DescribePortal()))},
		{Name: "a portal with RETURNING is run twice", Setup: family, Script: Synced(Parse("", fill(returning, "3")), Bind(""), Execute(), Execute())},
		{Name: "empty statements", Setup: family, Script: Steps(Query("", ";", "-- INSERT INTO c VALUES (1, 9)", "/* COPY c FROM STDIN */"), Extended(""), Synced(), Synced())},
		{Name: "a load in a failed transaction", Setup: family, Errors: "22012 25P02 25P02 25P02", Want: Native,
			Script: Steps(Query("BEGIN", "SELECT 1/0"), insertKey("3"), copyKey("3"), Extended(twoGoodRows), Query("ROLLBACK"))},
		{Name: "a cancel while idle", Setup: family, Want: Accelerated, Script: Steps(Cancel(), settle, insertKey("3"), Cancel(), settle, copyKey("3"))},
		{Name: "notices and notifications around a load", Setup: family, Want: Accelerated, Script: Steps(
			Query("LISTEN news", "BEGIN", "NOTIFY news, 'first'"), insertKey("3"), Query("COMMIT"),
			Synced(append(Statement("NOTIFY news, 'second'"), Statement(twoGoodRows)...)...))},
		{Name: "a notice from parsing the load comes once", Setup: family,
			Script: Steps(Query(twoGoodRows+" RETURNING id AS "+strings.Repeat("x", 70)), Extended(twoGoodRows+" RETURNING id AS "+strings.Repeat("x", 70)))},
		{Name: "a function call message", Setup: family, Script: Steps(insertKey("3"),
			Send(&pgproto3.FunctionCall{Function: 177, Arguments: [][]byte{[]byte("1"), []byte("2")}}), Await(Ready), insertKey("3"))},
		accelerated("a large RETURNING result", family, func(key string) Step {
			return Query("INSERT INTO c SELECT g, CASE g WHEN 2000 THEN " + key + " ELSE 1 END FROM generate_series(1, 2000) g RETURNING *")
		}),
	})
}

// settle lets a cancel signal land on an idle backend, and not on the next statement.
func settle(r *Run) { r.Aside().MustQuery("SELECT pg_sleep(0.2)") }

func TestHugeMessages(t *testing.T) {
	t.Parallel()
	// It follows the semicolon, or pg_stat_statements would keep it as part of the text.
	filler := strings.Repeat("x", 64<<20)
	Compare(t, Case{Setup: family, Errors: times(2, orphan), Script: Steps(
		Expect("a 64 MB Query", Declined("too_large"), Query("INSERT INTO c VALUES (1, 1), (2, 9); /*"+filler+"*/")),
		Expect("a 64 MB CopyData", Batched, Copy("COPY c FROM STDIN (FORMAT csv, HEADER)", filler+"\n1,1\n2,9\n")))})
}

func TestOversizedLengthWordClosesOnlyItsConnection(t *testing.T) {
	t.Parallel()
	Compare(t, Case{Setup: family, Want: Accelerated, Script: Steps(func(r *Run) {
		if r.Proxy == nil {
			return // older servers set about reading all of it
		}
		other := Dial(r.T, r.URL)
		other.SendBytes([]byte("Q\x7f\xff\xff\xf0INSERT"))
		for other.Receive().Type != Closed {
		}
	}, insertKey("3"))})
}
