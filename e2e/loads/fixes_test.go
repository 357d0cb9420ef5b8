package loads

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	. "pgsluice/e2e/harness"
	"pgsluice/internal/pgtest"
	"pgsluice/internal/pgtest/testdb"
	"pgsluice/rewrite"
	"pgsluice/rewrite/reason"
)

// A remedy is a load that is declined, and the same work done as its verdict advises.
type remedy struct {
	name, setup   string
	declined      Step
	cause         *reason.Reason
	fix           string   // words from it
	alter         string   // what the fix has the owner run
	followed      Step     // nil if the load stays as it is
	role          string   // if not the superuser
	since, before int      // the majors on which it applies, or 0
	flags         []string // instead of a floor of 50 rows
	session       bool     // it needs a session's state, which a pooler does not keep
	decoded       bool     // the database has a logical slot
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
	const editor = "ALTER TABLE c ADD editor int REFERENCES p ON DELETE SET NULL; UPDATE c SET editor = pid;"
	const opaque = "CREATE FUNCTION opaque(n int) RETURNS int LANGUAGE plpgsql AS $$BEGIN EXECUTE 'SELECT'; RETURN n; END$$;"
	values := func(n int) string { return "INSERT INTO c VALUES " + lines(n, "(%d, 1)", ", ") }
	prepared := func(sql string) Step { return Steps(Synced(Parse("", sql)), Synced(Bind(""), Execute())) }
	enlarge := func(table string) string { // to over 8 MB
		return "ALTER TABLE " + table + " SET (fillfactor = 10); INSERT INTO " + table + " SELECT 0 FROM generate_series(1, 27000)"
	}
	remedies := []remedy{
		{name: "replica mode", declined: inBlock("SET LOCAL session_replication_role = replica", insert),
			cause: reason.AlreadyReplica, fix: "RESET session_replication_role", followed: inBlock("SET LOCAL session_replication_role = replica", "RESET session_replication_role", insert)},
		{name: "opted out", declined: inBlock("SET LOCAL pgsluice.mode = off", insert),
			cause: reason.ClientOptOut, fix: "RESET pgsluice.mode", followed: inBlock("SET LOCAL pgsluice.mode = off", "RESET pgsluice.mode", insert)},
		{name: "JIT", before: 18, declined: inBlock("SET LOCAL jit = on", "SET LOCAL enable_sort = off", insert),
			cause: reason.PlannerSettings, fix: "SET jit = off", followed: inBlock("SET LOCAL jit = off", "SET LOCAL enable_sort = off", insert)},
		{name: "an encoding", declined: inBlock("SET LOCAL client_encoding = SJIS", insert),
			cause: reason.UnsafeEncoding, fix: "Set client_encoding to UTF8", followed: inBlock("SET LOCAL client_encoding = UTF8", insert)},
		{name: "temp_file_limit", declined: inBlock("SET LOCAL temp_file_limit = '1GB'", insert),
			cause: reason.TempFileLimit, fix: "set temp_file_limit to -1", followed: inBlock("SET LOCAL temp_file_limit = -1", insert)},
		{name: "disabled keys", setup: "ALTER TABLE c DISABLE TRIGGER ALL", declined: Query(insert),
			cause: reason.KeysDisabled, fix: "ENABLE TRIGGER ALL", alter: "ALTER TABLE c ENABLE TRIGGER ALL"},
		{name: "a half-disabled key", declined: Query("INSERT INTO c " + rows + " ON CONFLICT (id) DO UPDATE SET pid = excluded.pid + 1"),
			setup: filled + `DO $$ BEGIN EXECUTE (SELECT format('ALTER TABLE c DISABLE TRIGGER %I', tgname) FROM pg_trigger WHERE tgfoid = '"RI_FKey_check_upd"'::regproc); END $$`,
			cause: reason.PartlyEnabled, fix: "ENABLE TRIGGER ALL", alter: "ALTER TABLE c ENABLE TRIGGER ALL; TRUNCATE c"},
		{name: "a harmless trigger", setup: harmless + "CREATE TRIGGER t AFTER INSERT ON c EXECUTE FUNCTION harmless()", declined: Query(insert),
			cause: reason.UserTrigger, fix: "ENABLE ALWAYS", alter: "ALTER TABLE c ENABLE ALWAYS TRIGGER t"},
		{name: "no primary key", before: 18, setup: insert, declined: Query(update),
			cause: reason.BlindUpdate, fix: "a primary key", alter: "ALTER TABLE c ADD PRIMARY KEY (id)"},
		{name: "a BEFORE UPDATE trigger", before: 18, setup: filled + harmless + "CREATE TRIGGER t BEFORE UPDATE ON c FOR EACH ROW EXECUTE FUNCTION harmless()", declined: Query(update),
			cause: reason.BlindTrigger, fix: "Disable the trigger", alter: "ALTER TABLE c DISABLE TRIGGER t"},
		{name: "a deferrable key", setup: audit + deferKey + "CREATE TRIGGER t AFTER UPDATE ON c EXECUTE FUNCTION audit()", declined: inBlock(insert),
			cause: reason.DeferredNoHandBack, fix: "NOT DEFERRABLE", alter: notDeferrable},
		{name: "a new NOT VALID key", declined: Steps(Query("BEGIN", "ALTER TABLE c ADD FOREIGN KEY (id) REFERENCES p NOT VALID"), Copy("COPY c FROM STDIN", data), Query("COMMIT")),
			cause: reason.FreshKey, fix: "Commit the key", followed: Copy("COPY c FROM STDIN", data)},
		{name: "a closed catalog", role: "fixer", setup: granted + "REVOKE SELECT ON pg_trigger FROM PUBLIC", declined: Query(insert),
			cause: reason.CatalogPrivilege, fix: "Grant SELECT on the catalog", alter: "GRANT SELECT ON pg_trigger TO fixer"},
		{name: "an unreadable table", role: "fixer", setup: granted + "REVOKE SELECT ON c FROM fixer", declined: Query(insert),
			cause: reason.ChildPrivilege, fix: "Grant SELECT on the table", alter: "GRANT SELECT ON c TO fixer"},
		{name: "a closed parent", role: "fixer", setup: "GRANT ALL ON c TO fixer", declined: Query(insert),
			cause: reason.ParentPrivilege, fix: "UPDATE on any one column", alter: "GRANT SELECT, UPDATE (id) ON p TO fixer"},
		{name: "a deferred key without UPDATE", role: "fixer", setup: granted + deferKey + "REVOKE UPDATE ON c FROM fixer", declined: inBlock(insert),
			cause: reason.DeferredNoUpdate, fix: "Grant UPDATE on the table", alter: "GRANT UPDATE ON c TO fixer"},
		{name: "an owner without rights", setup: "ALTER TABLE p OWNER TO fixer; REVOKE ALL ON p FROM fixer", declined: Query(insert),
			cause: reason.OwnerCannotLock, fix: "Grant the owner SELECT and UPDATE", alter: "GRANT SELECT, UPDATE ON p TO fixer"},
		{name: "forced row security", role: "fixer", declined: Query(insert),
			setup: granted + "ALTER TABLE c OWNER TO fixer, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY everything ON c USING (true)",
			cause: reason.RowSecurity, fix: "without FORCE", alter: "ALTER TABLE c NO FORCE ROW LEVEL SECURITY"},
		{name: "no right to switch", role: "unswitched", setup: "GRANT ALL ON p, c TO unswitched", declined: Query(insert),
			cause: reason.SwitchPrivilege, fix: "switch function", alter: grantSwitch("unswitched")},
		{name: "a delete's closed child", role: "fixer", setup: children + "GRANT ALL ON p TO fixer", declined: Query(purge),
			cause: reason.ReferrerPrivilege, fix: "DELETE for CASCADE", alter: "GRANT SELECT, DELETE ON c TO fixer"},
		{name: "a delete's owner without rights", setup: children + "ALTER TABLE c OWNER TO fixer; REVOKE ALL ON c FROM fixer", declined: Query(purge),
			cause: reason.OwnerCannotDelete, fix: "Grant the owner", alter: "GRANT SELECT, UPDATE, DELETE ON p, c TO fixer"},
		{name: "a delete's disabled key", setup: children + "ALTER TABLE p DISABLE TRIGGER ALL", declined: Query(purge),
			cause: reason.DeleteKeyDisabled, fix: "ENABLE TRIGGER ALL", alter: "ALTER TABLE p ENABLE TRIGGER ALL"},
		{name: "a delete's stale child", declined: Query(purge), cause: reason.StaleChild, fix: "ANALYZE", alter: "ANALYZE r",
			setup: children + `CREATE TABLE r (pid int REFERENCES p ON DELETE CASCADE); CREATE INDEX ON r USING hash (pid);
				INSERT INTO r VALUES (1); DELETE FROM r; ANALYZE r; INSERT INTO r SELECT id FROM p`},
		{name: "a delete's wide child", declined: Query(purge), cause: reason.StaleChild, fix: "ANALYZE", alter: "ANALYZE r",
			setup: children + "CREATE TABLE r (pid int REFERENCES p ON DELETE CASCADE, " + lines(16, "s%d varchar(255)", ", ") + "); CREATE INDEX ON r USING hash (pid); INSERT INTO r SELECT id FROM p"},
		{name: "a delete's pruned child", declined: Query(purge), cause: reason.PrunedChild, fix: "an index", alter: "CREATE INDEX ON r (pid)",
			setup: children + "CREATE TABLE r (pid int REFERENCES p ON DELETE CASCADE) PARTITION BY LIST (pid); CREATE TABLE leaf PARTITION OF r DEFAULT"},
		{name: "a delete's trigger", setup: children + audit + "CREATE TRIGGER t AFTER DELETE ON c FOR EACH ROW EXECUTE FUNCTION audit()", declined: Query(purge),
			cause: reason.DeleteTrigger, fix: "disable the trigger", alter: "ALTER TABLE c DISABLE TRIGGER t"},
		{name: "a delete's published child", setup: children + "CREATE PUBLICATION changes FOR TABLE c", declined: Query(purge),
			cause: reason.PublishedChild, fix: "a primary key", alter: "ALTER TABLE c ADD PRIMARY KEY (id)"},
		{name: "a delete's NO ACTION key", setup: children + "ALTER TABLE c DROP CONSTRAINT c_pid_fkey, ADD FOREIGN KEY (pid) REFERENCES p", declined: Query(purge),
			cause: reason.RowsRefer, fix: "ON DELETE CASCADE", alter: "ALTER TABLE c DROP CONSTRAINT c_pid_fkey, ADD FOREIGN KEY (pid) REFERENCES p ON DELETE CASCADE"},
		{name: "a delete's isolation", setup: children, declined: Query("BEGIN ISOLATION LEVEL REPEATABLE READ", purge, "COMMIT"),
			cause: reason.DeleteIsolation, fix: "Delete under READ COMMITTED", followed: inBlock(purge)},
		{name: "COPY from a program", declined: Query("COPY c (pid) FROM PROGRAM 'seq 60'"),
			cause: reason.ServerSideCopy, fix: "COPY FROM STDIN", followed: Copy("COPY c FROM STDIN", data)},
		{name: "EXECUTE", session: true, declined: Query("PREPARE s AS "+insert, "EXECUTE s"),
			cause: reason.SqlExecute, fix: "the statement itself", followed: Query(insert)},
		{name: "two writes in a WITH", declined: Query("WITH a AS (DELETE FROM c) " + insert),
			cause: reason.ModifyingCTE, fix: "separate statements", followed: Query("DELETE FROM c", insert)},
		{name: "ctid", declined: Query(insert + " RETURNING ctid"),
			cause: reason.SystemColumn, fix: "primary key", followed: Query(insert + " RETURNING id")},
		{name: "Unicode escapes", declined: Query(insert + ` RETURNING U&"\0069d"`),
			cause: reason.OddName, fix: "plainly", followed: Query(insert + " RETURNING id")},
		{name: "deep brackets", declined: Query(insert + " WHERE " + strings.Repeat("(", 250) + "true" + strings.Repeat(")", 250)),
			cause: reason.TooIntricate, fix: "Simplify", followed: Query(insert + " WHERE true")},
		{name: "a named portal", declined: Synced(Parse("", insert), &pgproto3.Bind{DestinationPortal: "k"}, &pgproto3.Execute{Portal: "k"}),
			cause: reason.PortalInParts, fix: "unnamed portal", followed: Extended(insert)},
		{name: "a row limit", declined: Synced(Parse("", insert+" RETURNING id"), Bind(""), &pgproto3.Execute{MaxRows: 100}),
			cause: reason.RowLimit, fix: "all rows", followed: Extended(insert + " RETURNING id")},
		{name: "a failed transaction", declined: Query("BEGIN", "SELECT 1/0", "INSERT INTO public.c VALUES "+lines(60, "(%d, 1)", ", ")),
			cause: reason.FailedTransaction, fix: "Roll back", followed: Query("ROLLBACK", insert)},
		{name: "PREPARE since", session: true, declined: Steps(Synced(Parse("s", insert)), Query("PREPARE other AS SELECT"), Synced(Bind("s"), Execute())),
			cause: reason.StalePrepared, fix: "Prepare it again", followed: Synced(Parse("t", insert), Bind("t"), Execute())},
		{name: "expected to be small", setup: "ALTER TABLE c ADD n serial PRIMARY KEY; INSERT INTO c SELECT 0, 1 FROM generate_series(1, 60)", declined: Query(update + " WHERE id = 0"),
			cause: reason.ExpectedSmall, fix: "next run"},
		{name: "isolation", setup: deferKey, declined: Query("BEGIN ISOLATION LEVEL REPEATABLE READ", insert, "COMMIT"),
			cause: reason.IsolationLevel, fix: "READ COMMITTED", followed: Query("BEGIN", insert, "COMMIT")},
		{name: "a view", setup: "CREATE VIEW v AS TABLE c", declined: Query("INSERT INTO v " + rows),
			cause: reason.NotHeap, fix: "underlying", followed: Query(insert)},
		{name: "a rule", setup: "CREATE RULE r AS ON INSERT TO c DO ALSO NOTHING", declined: Query(insert),
			cause: reason.TableRule, fix: "Drop the rule", alter: "DROP RULE r ON c"},
		{name: "a trigger", setup: audit + "CREATE TRIGGER t AFTER INSERT ON c EXECUTE FUNCTION audit()", declined: Query(insert),
			cause: reason.UserTrigger, fix: "Disable", alter: "ALTER TABLE c DISABLE TRIGGER t"},
		{name: "a deferrable unique", setup: "ALTER TABLE c ADD CONSTRAINT u UNIQUE (id) DEFERRABLE", declined: Query("TRUNCATE c", insert),
			cause: reason.DeferrableUnique, fix: "NOT DEFERRABLE", alter: "ALTER TABLE c DROP CONSTRAINT u, ADD UNIQUE (id)"},
		{name: "an unlisted key", setup: "ALTER TABLE c ALTER pid SET DEFAULT 1", declined: Copy("COPY c (id) FROM STDIN", strings.Repeat("1\n", 60)),
			cause: reason.CopyColumns, fix: "List the key", followed: Copy("COPY c (id, pid) FROM STDIN", data)},
		{name: "a generated key", setup: "ALTER TABLE c ADD g int GENERATED ALWAYS AS (id) STORED REFERENCES p", declined: Copy("COPY c FROM STDIN", data),
			cause: reason.GeneratedCopyKey, fix: "Use INSERT", followed: Query(insert)},
		{name: "SET of a referenced column", setup: "ALTER TABLE c ADD PRIMARY KEY (id); CREATE TABLE g (cid int REFERENCES c);" + insert,
			declined: Query(update + ", id = id"), cause: reason.SetsReferenced, fix: "out of SET", followed: Query(update)},
		{name: "SET of a partition column", setup: partition + "(id)" + leaf, declined: Query("UPDATE d SET pid = pid + 1, id = id"),
			cause: reason.SetsPartitionKey, fix: "name the partition", followed: Query("UPDATE leaf SET pid = pid + 1, id = id")},
		{name: "partitions by an expression", setup: partition + "((id % 2))" + leaf, declined: Query("UPDATE d SET pid = pid + 1"),
			cause: reason.ComputedPartitionKey, fix: "Name the partition", followed: Query("UPDATE leaf SET pid = pid + 1")},
		{name: "inheritance", setup: "CREATE TABLE heir (PRIMARY KEY (id), FOREIGN KEY (pid) REFERENCES p) INHERITS (c); INSERT INTO heir " + rows, declined: Query(update),
			cause: reason.InheritedUpdate, fix: "each child", followed: Query("UPDATE heir SET pid = pid + 1")},
		{name: "a deferred key and an UPDATE trigger", setup: audit + deferKey + "CREATE TRIGGER t AFTER UPDATE ON c EXECUTE FUNCTION audit()",
			declined: Query("BEGIN", insert, "COMMIT"), cause: reason.DeferredNoHandBack, fix: "outside BEGIN", followed: Query(insert)},
		{name: "a deferred key and a NOT VALID one", setup: deferKey + "ALTER TABLE c ADD CONSTRAINT old FOREIGN KEY (pid) REFERENCES p MATCH FULL NOT VALID",
			declined: inTransaction(copied("COPY c FROM STDIN", lines(60, "%d\t1", "\n")))(""), cause: reason.DeferredNotValid, fix: "VALIDATE", alter: "ALTER TABLE c VALIDATE CONSTRAINT old"},
		{name: "a source with row security", declined: Query("INSERT INTO c TABLE v"), cause: reason.OpaqueSource, fix: "staging table",
			setup:    "CREATE TABLE s (LIKE c); INSERT INTO s " + rows + "; ALTER TABLE s ENABLE ROW LEVEL SECURITY; CREATE VIEW v AS TABLE s",
			followed: Query("CREATE TABLE staged AS TABLE v", "INSERT INTO c TABLE staged")},
		{name: "a script", declined: Query("SELECT 1; COMMIT; " + insert), cause: reason.InScript, fix: "of its own", followed: Query(insert)},
		{name: "NOT VALID", setup: insert + "; ALTER TABLE c ADD PRIMARY KEY (id), ADD CONSTRAINT k FOREIGN KEY (id) REFERENCES p NOT VALID", declined: Query(update),
			cause: reason.NotValid, fix: "VALIDATE", alter: "ALTER TABLE c VALIDATE CONSTRAINT k"},
		{name: "small statements", declined: Query(slices.Repeat([]string{values(40)}, 50)...), cause: reason.BelowMinRows, fix: "use COPY", followed: Copy("COPY c FROM STDIN", data)},
		{name: "too few to pay", flags: defaultFlags, declined: Query(values(400)), cause: reason.NotWorth, fix: "more rows", followed: Query(values(30_000))},
		{name: "many partitions", flags: defaultFlags, declined: Query(strings.Replace(values(1500), " c ", " d ", 1)),
			setup: partition + "(id); CREATE TABLE leaf PARTITION OF d DEFAULT;" + lines(130, "CREATE TABLE d%[1]d PARTITION OF d FOR VALUES IN (-%[1]d)", ";"),
			cause: reason.ManyPartitions, fix: "into the partition", followed: Query(strings.Replace(values(30_000), " c ", " leaf ", 1))},
		{name: "a long message", flags: []string{"--min-rows", "50", "--inspect-limit", "64KiB"}, declined: Query(values(10_000)), cause: reason.TooLarge, fix: "smaller statements", followed: Query(values(1000))},
		{name: "a lock", cause: reason.LockWait, fix: "End that transaction", followed: Query(insert), declined: func(r *Run) {
			holder := Dial(r.T, r.DB.URL())
			holder.MustQuery("BEGIN; LOCK c")
			inBlock("SET LOCAL lock_timeout = 20", insert)(r)
			holder.MustQuery("COMMIT")
		}},
		{name: "read-only", declined: Query("BEGIN READ ONLY", values(60), "COMMIT"), cause: reason.ReadOnly, fix: "read-write", followed: inBlock(values(60))},
		{name: "a function", setup: opaque, declined: Query("INSERT INTO c SELECT i, opaque(i) FROM generate_series(1, 60) i"),
			cause: reason.UserCode, fix: "beforehand", followed: Query("CREATE TABLE staged AS SELECT i, opaque(i) FROM generate_series(1, 60) i", "INSERT INTO c TABLE staged")},
		{name: "an unknown table", declined: inBlock("SET LOCAL search_path = ''", values(60)), cause: reason.UnknownTable, fix: "search_path", followed: inBlock("SET LOCAL search_path = public", values(60))},
		{name: "a self-reference", setup: "ALTER TABLE c ADD n serial PRIMARY KEY, ADD up int REFERENCES c", declined: Query(values(60) + ";" + values(60)),
			cause: reason.PipelineOrder, fix: "one statement", followed: Query(values(120))},
		{name: "a hidden table", session: true, setup: "CREATE SCHEMA app; CREATE TABLE app.c (LIKE c, FOREIGN KEY (pid) REFERENCES p)", declined: Steps(Query("SET search_path = app, public"), prepared(insert)),
			cause: reason.AmbiguousName, fix: "Qualify", followed: prepared("INSERT INTO app.c " + rows)},
		{name: "an overloaded function", session: true, setup: "CREATE FUNCTION f(int) RETURNS int LANGUAGE sql AS 'SELECT 1'; CREATE FUNCTION f(int8) RETURNS int LANGUAGE sql AS 'SELECT 2'",
			declined: prepared(insert + " WHERE f(i) > 0"), cause: reason.Overloaded, fix: "name of its own", alter: "ALTER FUNCTION f(int8) RENAME TO g"},
		{name: "COPY with WHERE", declined: Copy("COPY c FROM STDIN WHERE id > 0", data), cause: reason.CopyOption, fix: "option out", followed: Copy("COPY c FROM STDIN", data)},
		{name: "a parameter in a Query", declined: Query(values(60) + ", ($1, 1)"), cause: reason.QueryParameter, fix: "Parse and Bind", followed: Extended(values(60)+", ($1, 1)", 1)},
		{name: "a Query in a pipeline", session: true, declined: Steps(Flushed('C', Statement("SELECT")...), Query(values(60)), Extended("SELECT")),
			cause: reason.QueryInPipeline, fix: "Sync first", followed: Steps(Extended("SELECT"), Query(values(60)))},
		{name: "AND CHAIN", session: true, setup: deferKey, declined: Steps(Query("BEGIN"), Synced(append(Statement("COMMIT AND CHAIN"), Statement(values(60))...)...), Query("COMMIT")),
			cause: reason.UnknownBlock, fix: "Sync before", followed: Steps(Query("BEGIN"), Extended("COMMIT AND CHAIN"), Extended(values(60)), Query("COMMIT"))},
		{name: "a named constraint", setup: deferKey, declined: inBlock("SET CONSTRAINTS c_pid_fkey DEFERRED", insert),
			cause: reason.UnknownConstraintMode, fix: "SET CONSTRAINTS ALL", followed: inBlock("SET CONSTRAINTS ALL DEFERRED", insert)},
		{name: "many deferred loads", setup: lines(65, "CREATE TABLE d%d (pid int REFERENCES p INITIALLY DEFERRED)", ";"), flags: []string{"--min-rows", "1"},
			declined: inBlock(strings.Split(lines(65, "INSERT INTO d%d SELECT 1", ";"), ";")...), cause: reason.TooManyDeferred, fix: "Commit more often", followed: inBlock("INSERT INTO d65 SELECT 1")},
		{name: "hand-backs", setup: deferKey, flags: defaultFlags, declined: Steps(slices.Repeat([]Step{inBlock(values(15_000), "SET LOCAL jit = off")}, 3)...),
			cause: reason.OftenHandedBack, fix: "before the load", followed: inBlock("SET LOCAL jit = off", "INSERT INTO c SELECT 1, 1 FROM generate_series(1, 30000)")},
		{name: "MERGE", since: 15, declined: Query("MERGE INTO c USING (" + rows + ") s (a, b) ON false WHEN NOT MATCHED THEN INSERT VALUES (a, b) WHEN MATCHED THEN DELETE"),
			cause: reason.MergeStatement, fix: "DELETE by itself", followed: Query("DELETE FROM c", insert)},
		{name: "a database in the name", declined: func(r *Run) {
			r.Query("INSERT INTO " + r.MustQuery("SELECT current_database()").Rows()[0] + ".public.c " + rows)
		},
			cause: reason.Unreadable, fix: "schema.name", followed: Query("INSERT INTO public.c " + rows)},
		{name: "another access method", declined: Query("INSERT INTO d " + rows), cause: reason.OtherStorage, fix: "heap partitions", followed: Query("INSERT INTO leaf " + rows),
			setup: "CREATE ACCESS METHOD other TYPE TABLE HANDLER heap_tableam_handler;" + partition + "(id); CREATE TABLE odd PARTITION OF d FOR VALUES IN (0) USING other" + leaf},
		{name: "uneven partitions", declined: Copy("COPY d (id, pid) FROM STDIN", data), cause: reason.UnevenPartitions, fix: "into the partition", followed: Copy("COPY leaf (id, pid) FROM STDIN", data),
			setup: `CREATE TABLE d (LIKE c) PARTITION BY LIST (id); CREATE TABLE keyless PARTITION OF d FOR VALUES IN (0);
				CREATE TABLE leaf PARTITION OF d (FOREIGN KEY (pid) REFERENCES p) DEFAULT;`},
		{name: "a regclass", setup: "CREATE DOMAIN relation AS regclass; ALTER TABLE c ADD r relation", declined: Copy("COPY c (id, pid) FROM STDIN", data),
			cause: reason.CopyOfNames, fix: "Use INSERT", followed: Query(insert)},
		{name: "skipped rows", since: 17, setup: enlarge("c"), declined: Copy("COPY c FROM STDIN (ON_ERROR ignore)", data), cause: reason.SkippedRows, fix: "staging table",
			followed: Steps(Query("CREATE TABLE staged (LIKE c)"), Copy("COPY staged FROM STDIN (ON_ERROR ignore)", data), Query("INSERT INTO c TABLE staged"))},
		{name: "an old snapshot", declined: Steps(Query("BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT"), func(r *Run) { r.DB.Exec(r.T, "ALTER TABLE c ADD n int") }, Query(insert, "COMMIT")),
			cause: reason.OldSnapshot, fix: "READ COMMITTED", followed: inBlock(insert)},
		{name: "a serializable COPY", declined: Steps(Query("BEGIN ISOLATION LEVEL SERIALIZABLE"), Copy("COPY c FROM STDIN", data), Query("COMMIT")),
			cause: reason.SerializableRead, fix: "INSERT", followed: Query("BEGIN ISOLATION LEVEL SERIALIZABLE", insert, "COMMIT")},
		{name: "a deferred key that is decoded", decoded: true, setup: deferKey, declined: inBlock(insert), cause: reason.DeferredDecoded, fix: "NOT DEFERRABLE", alter: notDeferrable},
		{name: "a deferred date", setup: "CREATE TABLE days (m date PRIMARY KEY); ALTER TABLE c ADD m date REFERENCES days DEFERRABLE",
			declined: Steps(Query("BEGIN"), Copy("COPY c (id, pid, m) FROM STDIN", strings.ReplaceAll(data, "\n", "\t\\N\n")), Query("COMMIT")),
			cause:    reason.DeferredMeaning, fix: "NOT DEFERRABLE", alter: "ALTER TABLE c ALTER CONSTRAINT c_m_fkey NOT DEFERRABLE"},
		{name: "deferred partitions", setup: "CREATE TABLE d (id int, pid int REFERENCES p DEFERRABLE) PARTITION BY LIST (id); CREATE TABLE leaf PARTITION OF d DEFAULT",
			declined: inBlock("INSERT INTO d " + rows), cause: reason.DeferredPartitions, fix: "into the partition", followed: inBlock("INSERT INTO leaf " + rows)},
		{name: "a view of row versions", setup: deferKey + "CREATE VIEW v AS SELECT ctid AS place FROM c", declined: inBlock(insert),
			cause: reason.DeferredRowVersions, fix: "NOT DEFERRABLE", alter: notDeferrable},
		{name: "a deferred update of two keys", setup: filled + deferKey + "ALTER TABLE c ADD other int REFERENCES p", declined: inBlock(update + ", other = pid"),
			cause: reason.DeferredUpdate, fix: "NOT DEFERRABLE", alter: notDeferrable},
		{name: "DO", flags: []string{"--min-rows", "50", "--slow-statement", "1us"}, declined: Query("DO $$BEGIN " + insert + "; END$$"), cause: reason.OpaqueCall, fix: "of its own", followed: Query(insert)},
		{name: "a delete's heir", setup: children + "CREATE TABLE heir (PRIMARY KEY (id)) INHERITS (p); INSERT INTO heir VALUES (0); CREATE TABLE g (id int REFERENCES heir)", declined: Query(purge),
			cause: reason.UnsafeDelete, fix: "each child", followed: Query("DELETE FROM heir")},
		{name: "a delete's shared column", since: 15, declined: Query(purge), cause: reason.SharedNullColumn, fix: "SET NULL (column)",
			setup: children + `ALTER TABLE p ADD t int DEFAULT 1, ADD UNIQUE (t, id); CREATE TABLE d (t int, pid int, CONSTRAINT k FOREIGN KEY (t, pid) REFERENCES p (t, id) ON DELETE SET NULL) PARTITION BY LIST (t);
				CREATE TABLE leaf PARTITION OF d DEFAULT; CREATE INDEX ON d (t, pid); INSERT INTO d SELECT t, id FROM p`,
			alter: "ALTER TABLE d DROP CONSTRAINT k, ADD FOREIGN KEY (t, pid) REFERENCES p (t, id) ON DELETE SET NULL (pid)"},
		{name: "a delete that is decoded", decoded: true, setup: children + editor, declined: Query(purge), cause: reason.NullBeforeCascade, fix: "update that table's rows first", alter: "UPDATE c SET editor = NULL"},
		{name: "a delete's owner's code", setup: children + editor + "CREATE FUNCTION f(int) RETURNS int LANGUAGE sql AS 'SELECT 1'; ALTER TABLE c ADD CHECK (f(editor) > 0)", declined: Query(purge),
			cause: reason.OwnersCode, fix: "Update those rows first", alter: "UPDATE c SET editor = NULL"},
		{name: "a delete's volatile function", setup: children, declined: Query("DELETE FROM p WHERE id > 90 + random()"), cause: reason.UnrepeatableDelete, fix: "by key", followed: Query("DELETE FROM p WHERE id IN (1, 2, 3)")},
		{name: "a delete in a pipeline", session: true, setup: children + "CREATE TABLE g (pid int REFERENCES p)", declined: Steps(Flushed('C', Statement("SELECT")...), Extended(purge)),
			cause: reason.CannotUndo, fix: "after a Sync", followed: Steps(Extended("SELECT"), Extended(purge))},
	}
	var followed []*reason.Reason
	for _, r := range remedies {
		followed = append(followed, r.cause)
	}
	ExpectEveryFixFollowed(t, false, followed, map[*reason.Reason]string{
		reason.ObserveMode: "a flag", reason.TableExcluded: "a flag", reason.ServerVersion: "another server", reason.CatalogChanging: "waiting",
		reason.CancelledEarly: "a diagnosis", reason.Faulty: "a diagnosis", reason.DeleteRefused: "a diagnosis", reason.SlowDelete: "a diagnosis", reason.UnexaminedDelete: "a diagnosis",
		reason.StatementShape: "a heading", reason.ProtocolState: "a heading", reason.DeferredKey: "a heading", reason.UnsafeUpdate: "a heading",
		reason.UnansweredSync: "the client's timing", reason.TooManyObjects: "that of ManyPartitions", reason.HandedBack: "that of OftenHandedBack",
		reason.UnindexedKey: "an index, which speeds up Postgres: see TestSlowDeletesNameTheirUnindexedKeys",
	})
	Role(t, "fixer")
	Role(t, "unswitched")
	for _, r := range remedies {
		if major(t) < r.since || r.before > 0 && major(t) >= r.before || Pooled() && (r.session || r.decoded) {
			continue
		}
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			flags := []string{"--min-rows", "50", "--slow-statement", "1m"}
			if r.flags != nil {
				flags = r.flags
			} else if strings.HasPrefix(r.name, "a delete") || r.role != "" || r.before > 0 { // the policy would rest such a statement after its decline
				flags[1] = "1"
			}
			var db *testdb.DB
			var proxy *Proxy
			if r.decoded {
				db = testdb.NewOn(t, testdb.Private(t, pgtest.Options{Settings: map[string]string{"wal_level": "logical"}}), watchedSchema, r.setup)
				proxy = StartProxy(t, db.Server.Addr(), flags...)
				db.Exec(t, "SELECT pg_create_logical_replication_slot('s', 'pgoutput')")
			} else {
				db, proxy = testdb.New(t, watchedSchema, cmp.Or(r.setup, "SELECT")), SharedProxy(t, flags...)
			}
			if r.role == "fixer" {
				db.Exec(t, grantSwitch(r.role))
			}
			run := &Run{T: t, DB: db, Client: Dial(t, As(cmp.Or(r.role, db.Server.User), db.URLVia(proxy.Addr)))}
			r.declined(run)
			ExpectCause(t, proxy, db, r.cause, r.fix)
			if r.alter != "" {
				db.Exec(t, r.alter)
			}
			if r.followed == nil {
				r.followed = r.declined
			}
			TakeChecks(t, db)
			run.Replies = nil
			r.followed(run)
			if checks, replies := TakeChecks(t, db), run.Replies; len(replies.Errors()) > 0 || checks.Native != 0 || checks.Lookups == 0 {
				t.Errorf("not accelerated: %+v\n%s\n%+v", checks, replies, proxy.VerdictsIn(t, db.Name, 0))
			}
		})
	}
}
