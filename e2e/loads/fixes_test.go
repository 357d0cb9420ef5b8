package loads

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
	"pgsluice/rewrite"
)

// A remedy is a load that is declined, and the same work done as its verdict advises.
type remedy struct {
	name, setup string
	declined    Step
	reason, fix string // the code, and words from the fix
	alter       string // what the fix has the owner run
	followed    Step   // nil if the load stays as it is
	role        string // if not the superuser
	before      int    // the first major on which it is not declined, or 0
}

const harmless = "CREATE FUNCTION harmless() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';"

// grantSwitch uses the function, which unlike GRANT SET holds for one database only.
func grantSwitch(role string) string {
	return rewrite.SwitchSQL + "GRANT USAGE ON SCHEMA pgsluice TO " + role + "; GRANT EXECUTE ON FUNCTION pgsluice.set_replication_role(text) TO " + role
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
	granted := "GRANT ALL ON p, c TO fixer;"
	filled := "ALTER TABLE c ADD PRIMARY KEY (id);" + insert + ";"
	inBlock := func(sql ...string) Step { return Query(slices.Concat([]string{"BEGIN"}, sql, []string{"COMMIT"})...) }
	const purge, notDeferrable = "DELETE FROM p WHERE id > (SELECT max(id) - 20 FROM p)", "ALTER TABLE c ALTER CONSTRAINT c_pid_fkey NOT DEFERRABLE"
	const children = "INSERT INTO c SELECT i, i FROM generate_series(1, 100) i;"
	remedies := []remedy{
		{name: "replica mode", declined: inBlock("SET LOCAL session_replication_role = replica", insert),
			reason: "already_replica", fix: "RESET session_replication_role", followed: inBlock("SET LOCAL session_replication_role = replica", "RESET session_replication_role", insert)},
		{name: "opted out", declined: inBlock("SET LOCAL pgsluice.mode = off", insert),
			reason: "client_opt_out", fix: "RESET pgsluice.mode", followed: inBlock("SET LOCAL pgsluice.mode = off", "RESET pgsluice.mode", insert)},
		{name: "JIT", before: 18, declined: inBlock("SET LOCAL jit = on", "SET LOCAL enable_sort = off", insert),
			reason: "planner_settings", fix: "SET jit = off", followed: inBlock("SET LOCAL jit = off", "SET LOCAL enable_sort = off", insert)},
		{name: "an encoding", declined: inBlock("SET LOCAL client_encoding = SJIS", insert),
			reason: "encoding", fix: "Set client_encoding to UTF8", followed: inBlock("SET LOCAL client_encoding = UTF8", insert)},
		{name: "temp_file_limit", declined: inBlock("SET LOCAL temp_file_limit = '1GB'", insert),
			reason: "temp_file_limit", fix: "set temp_file_limit to -1", followed: inBlock("SET LOCAL temp_file_limit = -1", insert)},
		{name: "disabled keys", setup: "ALTER TABLE c DISABLE TRIGGER ALL", declined: Query(insert),
			reason: "keys_disabled", fix: "ENABLE TRIGGER ALL", alter: "ALTER TABLE c ENABLE TRIGGER ALL"},
		{name: "a half-disabled key", declined: Query("INSERT INTO c " + rows + " ON CONFLICT (id) DO UPDATE SET pid = excluded.pid + 1"),
			setup:  filled + `DO $$ BEGIN EXECUTE (SELECT format('ALTER TABLE c DISABLE TRIGGER %I', tgname) FROM pg_trigger WHERE tgfoid = '"RI_FKey_check_upd"'::regproc); END $$`,
			reason: "unsafe_update", fix: "ENABLE TRIGGER ALL", alter: "ALTER TABLE c ENABLE TRIGGER ALL; TRUNCATE c"},
		{name: "a harmless trigger", setup: harmless + "CREATE TRIGGER t AFTER INSERT ON c EXECUTE FUNCTION harmless()", declined: Query(insert),
			reason: "user_trigger", fix: "ENABLE ALWAYS", alter: "ALTER TABLE c ENABLE ALWAYS TRIGGER t"},
		{name: "no primary key", before: 18, setup: insert, declined: Query(update),
			reason: "unchanged_keys", fix: "a primary key", alter: "ALTER TABLE c ADD PRIMARY KEY (id)"},
		{name: "a BEFORE UPDATE trigger", before: 18, setup: filled + harmless + "CREATE TRIGGER t BEFORE UPDATE ON c FOR EACH ROW EXECUTE FUNCTION harmless()", declined: Query(update),
			reason: "unchanged_keys", fix: "Disable the trigger", alter: "ALTER TABLE c DISABLE TRIGGER t"},
		{name: "a deferrable key", setup: audit + deferKey + "CREATE TRIGGER t AFTER UPDATE ON c EXECUTE FUNCTION audit()", declined: inBlock(insert),
			reason: "deferred_key", fix: "NOT DEFERRABLE", alter: notDeferrable},
		{name: "a new NOT VALID key", declined: Steps(Query("BEGIN", "ALTER TABLE c ADD FOREIGN KEY (id) REFERENCES p NOT VALID"), Copy("COPY c FROM STDIN", data), Query("COMMIT")),
			reason: "fresh_key", fix: "Commit the key", followed: Copy("COPY c FROM STDIN", data)},
		{name: "a closed catalog", role: "fixer", setup: granted + "REVOKE SELECT ON pg_trigger FROM PUBLIC", declined: Query(insert),
			reason: "catalog_privilege", fix: "Grant SELECT on the catalog", alter: "GRANT SELECT ON pg_trigger TO fixer"},
		{name: "an unreadable table", role: "fixer", setup: granted + "REVOKE SELECT ON c FROM fixer", declined: Query(insert),
			reason: "child_privilege", fix: "Grant SELECT on the table", alter: "GRANT SELECT ON c TO fixer"},
		{name: "a closed parent", role: "fixer", setup: "GRANT ALL ON c TO fixer", declined: Query(insert),
			reason: "parent_privilege", fix: "UPDATE on any one column", alter: "GRANT SELECT, UPDATE (id) ON p TO fixer"},
		{name: "a deferred key without UPDATE", role: "fixer", setup: granted + deferKey + "REVOKE UPDATE ON c FROM fixer", declined: inBlock(insert),
			reason: "deferred_key", fix: "Grant UPDATE on the table", alter: "GRANT UPDATE ON c TO fixer"},
		{name: "an owner without rights", setup: "ALTER TABLE p OWNER TO fixer; REVOKE ALL ON p FROM fixer", declined: Query(insert),
			reason: "parent_privilege", fix: "Grant the owner SELECT and UPDATE", alter: "GRANT SELECT, UPDATE ON p TO fixer"},
		{name: "forced row security", role: "fixer", declined: Query(insert),
			setup:  granted + "ALTER TABLE c OWNER TO fixer, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY everything ON c USING (true)",
			reason: "row_security", fix: "without FORCE", alter: "ALTER TABLE c NO FORCE ROW LEVEL SECURITY"},
		{name: "no right to switch", role: "unswitched", setup: "GRANT ALL ON p, c TO unswitched", declined: Query(insert),
			reason: "switch_privilege", fix: "switch function", alter: grantSwitch("unswitched")},
		{name: "a delete's closed child", role: "fixer", setup: children + "GRANT ALL ON p TO fixer", declined: Query(purge),
			reason: "referrer_privilege", fix: "DELETE for CASCADE", alter: "GRANT SELECT, DELETE ON c TO fixer"},
		{name: "a delete's owner without rights", setup: children + "ALTER TABLE c OWNER TO fixer; REVOKE ALL ON c FROM fixer", declined: Query(purge),
			reason: "referrer_privilege", fix: "Grant the owner", alter: "GRANT SELECT, UPDATE, DELETE ON p, c TO fixer"},
		{name: "a delete's disabled key", setup: children + "ALTER TABLE p DISABLE TRIGGER ALL", declined: Query(purge),
			reason: "unsafe_delete", fix: "ENABLE TRIGGER ALL", alter: "ALTER TABLE p ENABLE TRIGGER ALL"},
		{name: "a delete's trigger", setup: children + audit + "CREATE TRIGGER t AFTER DELETE ON c FOR EACH ROW EXECUTE FUNCTION audit()", declined: Query(purge),
			reason: "user_trigger", fix: "disable the trigger", alter: "ALTER TABLE c DISABLE TRIGGER t"},
		{name: "a delete's published child", setup: children + "CREATE PUBLICATION changes FOR TABLE c", declined: Query(purge),
			reason: "unsafe_delete", fix: "a primary key", alter: "ALTER TABLE c ADD PRIMARY KEY (id)"},
		{name: "a delete's NO ACTION key", setup: children + "ALTER TABLE c DROP CONSTRAINT c_pid_fkey, ADD FOREIGN KEY (pid) REFERENCES p", declined: Query(purge),
			reason: "rows_refer", fix: "ON DELETE CASCADE", alter: "ALTER TABLE c DROP CONSTRAINT c_pid_fkey, ADD FOREIGN KEY (pid) REFERENCES p ON DELETE CASCADE"},
		{name: "a delete's isolation", setup: children, declined: Query("BEGIN ISOLATION LEVEL REPEATABLE READ", purge, "COMMIT"),
			reason: "isolation_level", fix: "Delete under READ COMMITTED", followed: inBlock(purge)},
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
	Role(t, "fixer")
	Role(t, "unswitched")
	for _, r := range remedies {
		if r.before > 0 && major(t) >= r.before {
			continue
		}
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			if Pooled() && slices.Contains([]string{"EXECUTE", "PREPARE since"}, r.name) {
				t.Skip("a pooler does not keep the session's state")
			}
			db := testdb.New(t, watchedSchema, cmp.Or(r.setup, "SELECT"))
			if r.role == "fixer" {
				db.Exec(t, grantSwitch(r.role))
			}
			floor := "50"
			if strings.HasPrefix(r.name, "a delete") || r.role != "" || r.before > 0 { // the policy would rest such a statement after its decline
				floor = "1"
			}
			proxy := SharedProxy(t, "--min-rows", floor, "--slow-statement", "1m")
			c := Dial(t, As(cmp.Or(r.role, db.Server.User), db.URLVia(proxy.Addr)))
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
