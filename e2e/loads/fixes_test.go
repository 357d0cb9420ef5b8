package loads

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

// A remedy is a load that is declined, and the same work done as its verdict advises.
type remedy struct {
	name, setup string
	declined    Step
	reason, fix string // the code, and words from the fix
	alter       string // what the fix has the owner run
	followed    Step   // nil if the load stays as it is
}

func TestFollowingAFixLeadsToAcceleration(t *testing.T) {
	t.Parallel()
	const (
		rows      = "SELECT i, i FROM generate_series(1, 60) i"
		insert    = "INSERT INTO c " + rows
		update    = "UPDATE c SET pid = pid + 1"
		deferKey  = "ALTER TABLE c ALTER CONSTRAINT c_pid_fkey DEFERRABLE INITIALLY DEFERRED;"
		partition = `CREATE TABLE d (id int, pid int REFERENCES p, n serial) PARTITION BY LIST `
		leaf      = `; CREATE TABLE leaf PARTITION OF d (PRIMARY KEY (n)) DEFAULT; INSERT INTO d ` + rows
	)
	data := strings.Repeat("1\t1\n", 60)
	remedies := []remedy{
		{name: "COPY from a program", declined: Query("COPY c (pid) FROM PROGRAM 'seq 60'"),
			reason: "statement_shape", fix: "COPY FROM STDIN", followed: Copy("COPY c FROM STDIN", data)},
		{name: "EXECUTE", declined: Query("PREPARE s AS "+insert, "EXECUTE s"),
			reason: "statement_shape", fix: "the statement itself", followed: Query(insert)},
		{name: "two writes in a WITH", declined: Query("WITH a AS (DELETE FROM c) " + insert),
			reason: "modifying_cte", fix: "separate statements", followed: Query("DELETE FROM c", insert)},
		{name: "ctid", declined: Query(insert + " RETURNING ctid"),
			reason: "statement_shape", fix: "primary key", followed: Query(insert + " RETURNING id")},
		{name: "Unicode escapes", declined: Query(insert + ` RETURNING U&"\0069d"`),
			reason: "statement_shape", fix: "plainly", followed: Query(insert + " RETURNING id")},
		{name: "deep brackets", declined: Query(insert + " WHERE " + strings.Repeat("(", 250) + "true" + strings.Repeat(")", 250)),
			reason: "too_large", fix: "Simplify", followed: Query(insert + " WHERE true")},
		{name: "a named portal", declined: Synced(Parse("", insert), &pgproto3.Bind{DestinationPortal: "k"}, &pgproto3.Execute{Portal: "k"}),
			reason: "protocol_state", fix: "unnamed portal", followed: Extended(insert)},
		{name: "a row limit", declined: Synced(Parse("", insert+" RETURNING id"), Bind(""), &pgproto3.Execute{MaxRows: 100}),
			reason: "protocol_state", fix: "all rows", followed: Extended(insert + " RETURNING id")},
		{name: "a failed transaction", declined: Query("BEGIN", "SELECT 1/0", "INSERT INTO public.c VALUES "+lines(60, "(%d, 1)", ", ")),
			reason: "protocol_state", fix: "Roll back", followed: Query("ROLLBACK", insert)},
		{name: "PREPARE since", declined: Steps(Synced(Parse("s", insert)), Query("PREPARE other AS SELECT"), Synced(Bind("s"), Execute())),
			reason: "protocol_state", fix: "Prepare it again", followed: Synced(Parse("t", insert), Bind("t"), Execute())},
		{name: "expected to be small", setup: "ALTER TABLE c ADD n serial PRIMARY KEY; INSERT INTO c SELECT 0, 1 FROM generate_series(1, 60)", declined: Query(update + " WHERE id = 0"),
			reason: "below_min_rows", fix: "next run"},
		{name: "isolation", setup: deferKey, declined: Query("BEGIN ISOLATION LEVEL REPEATABLE READ", insert, "COMMIT"),
			reason: "isolation_level", fix: "READ COMMITTED", followed: Query("BEGIN", insert, "COMMIT")},
		{name: "a view", setup: "CREATE VIEW v AS TABLE c", declined: Query("INSERT INTO v " + rows),
			reason: "not_heap_table", fix: "underlying", followed: Query(insert)},
		{name: "a rule", setup: "CREATE RULE r AS ON INSERT TO c DO ALSO NOTHING", declined: Query(insert),
			reason: "table_rule", fix: "Drop the rule", alter: "DROP RULE r ON c"},
		{name: "a trigger", setup: audit + "CREATE TRIGGER t AFTER INSERT ON c EXECUTE FUNCTION audit()", declined: Query(insert),
			reason: "user_trigger", fix: "Disable", alter: "ALTER TABLE c DISABLE TRIGGER t"},
		{name: "a deferrable unique", setup: "ALTER TABLE c ADD CONSTRAINT u UNIQUE (id) DEFERRABLE", declined: Query("TRUNCATE c", insert),
			reason: "deferrable_unique", fix: "NOT DEFERRABLE", alter: "ALTER TABLE c DROP CONSTRAINT u, ADD UNIQUE (id)"},
		{name: "an unlisted key", setup: "ALTER TABLE c ALTER pid SET DEFAULT 1", declined: Copy("COPY c (id) FROM STDIN", strings.Repeat("1\n", 60)),
			reason: "copy_columns", fix: "List the key", followed: Copy("COPY c (id, pid) FROM STDIN", data)},
		{name: "a generated key", setup: "ALTER TABLE c ADD g int GENERATED ALWAYS AS (id) STORED REFERENCES p", declined: Copy("COPY c FROM STDIN", data),
			reason: "copy_columns", fix: "Use INSERT", followed: Query(insert)},
		{name: "SET of a referenced column", setup: "ALTER TABLE c ADD PRIMARY KEY (id); CREATE TABLE g (cid int REFERENCES c);" + insert,
			declined: Query(update + ", id = id"), reason: "unsafe_update", fix: "out of SET", followed: Query(update)},
		{name: "SET of a partition column", setup: partition + "(id)" + leaf, declined: Query("UPDATE d SET pid = pid + 1, id = id"),
			reason: "unsafe_update", fix: "name the partition", followed: Query("UPDATE leaf SET pid = pid + 1, id = id")},
		{name: "partitions by an expression", setup: partition + "((id % 2))" + leaf, declined: Query("UPDATE d SET pid = pid + 1"),
			reason: "unsafe_update", fix: "Name the partition", followed: Query("UPDATE leaf SET pid = pid + 1")},
		{name: "inheritance", setup: "CREATE TABLE heir (PRIMARY KEY (id), FOREIGN KEY (pid) REFERENCES p) INHERITS (c); INSERT INTO heir " + rows, declined: Query(update),
			reason: "unsafe_update", fix: "each child", followed: Query("UPDATE heir SET pid = pid + 1")},
		{name: "a deferred key and an UPDATE trigger", setup: audit + deferKey + "CREATE TRIGGER t AFTER UPDATE ON c EXECUTE FUNCTION audit()",
			declined: Query("BEGIN", insert, "COMMIT"), reason: "deferred_key", fix: "outside BEGIN", followed: Query(insert)},
		{name: "a deferred key and a NOT VALID one", setup: deferKey + "ALTER TABLE c ADD CONSTRAINT old FOREIGN KEY (pid) REFERENCES p MATCH FULL NOT VALID",
			declined: inTransaction(copied("COPY c FROM STDIN", lines(60, "%d\t1", "\n")))(""), reason: "deferred_key", fix: "VALIDATE", alter: "ALTER TABLE c VALIDATE CONSTRAINT old"},
		{name: "a source with row security", declined: Query("INSERT INTO c TABLE v"), reason: "user_code", fix: "staging table",
			setup:    "CREATE TABLE s (LIKE c); INSERT INTO s " + rows + "; ALTER TABLE s ENABLE ROW LEVEL SECURITY; CREATE VIEW v AS TABLE s",
			followed: Query("CREATE TABLE staged AS TABLE v", "INSERT INTO c TABLE staged")},
		{name: "a script", declined: Query("SELECT 1; COMMIT; " + insert), reason: "statement_shape", fix: "of its own", followed: Query(insert)},
		{name: "NOT VALID", setup: insert + "; ALTER TABLE c ADD PRIMARY KEY (id), ADD CONSTRAINT k FOREIGN KEY (id) REFERENCES p NOT VALID", declined: Query(update),
			reason: "unsafe_update", fix: "VALIDATE", alter: "ALTER TABLE c VALIDATE CONSTRAINT k"},
	}
	for _, r := range remedies {
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			if Pooled() && slices.Contains([]string{"EXECUTE", "PREPARE since"}, r.name) {
				t.Skip("a pooler does not keep the session's state")
			}
			db := testdb.New(t, watchedSchema, cmp.Or(r.setup, "SELECT"))
			proxy := SharedProxy(t, "--min-rows", "50", "--slow-statement", "1m")
			c := Dial(t, db.URLVia(proxy.Addr))
			c.Run(r.declined)
			if v := proxy.VerdictsIn(t, db.Name, 1)[0]; v.Reason != r.reason || !strings.Contains(v.Fix, r.fix) {
				t.Fatalf("want %s with %q in its fix, got %+v", r.reason, r.fix, v)
			}
			if r.alter != "" {
				db.Exec(t, r.alter)
			}
			if r.followed == nil {
				r.followed = r.declined
			}
			TakeChecks(t, db)
			replies := c.Run(r.followed)
			if checks := TakeChecks(t, db); len(replies.Errors()) > 0 || checks.Native != 0 || checks.Lookups == 0 {
				t.Errorf("not accelerated: %+v\n%s\n%+v", checks, replies, proxy.VerdictsIn(t, db.Name, 2))
			}
		})
	}
}
