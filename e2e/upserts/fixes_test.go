package upserts

import (
	"cmp"
	"strings"
	"testing"

	. "pgsluice/e2e/harness"
	"pgsluice/rewrite/reason"
)

func TestFollowingAFixLeadsToRouting(t *testing.T) {
	const root = "CREATE TABLE r (i int CONSTRAINT top PRIMARY KEY) PARTITION BY LIST (i);"
	const leaf = "CREATE TABLE l PARTITION OF r FOR VALUES IN (1) " + quiet + ";"
	indexes := manyIndexes("r", "i")
	Role(t, "upserter")
	remedies := []struct {
		cause      *reason.Reason
		fix, setup string // words from the fix
		sql        string // if not plain
		declined   Step   // if not its executions
		alter      string // what the fix has the client run, before it sends the plain statement
	}{
		{cause: reason.UpsertPipelined, fix: "one upsert at a time", declined: times(6, Synced(append(execution(1), execution(2)...)...))},
		{cause: reason.UpsertKeyValue, fix: "plain integers", declined: staysCold(" 1")},
		{cause: reason.UpsertShape, fix: "plain columns", sql: plain + " RETURNING r"},
		{cause: reason.UpsertKeyExpression, fix: "own type", sql: strings.Replace(plain, "$1", "$1::numeric", 1)},
		{cause: reason.UpsertTarget, fix: "root table", sql: strings.Replace(plain, " r ", " m ", 1)},
		{cause: reason.UpsertEncoding, fix: "Set client_encoding", declined: Steps(Query("SET client_encoding = LATIN1"), prepare(plain), staysCold(1)), alter: "SET client_encoding = UTF8"},
		{cause: reason.UpsertAmbiguousName, fix: "Qualify", setup: "CREATE SCHEMA other; CREATE TABLE other.r ()", declined: Steps(Query("SET search_path = public, other"), prepare(plain), staysCold(1))},
		{cause: reason.UpsertUnstable, fix: "grant USAGE", setup: "CREATE SCHEMA s; ALTER TABLE l1 SET SCHEMA s; GRANT ALL ON r, m, s.l1, l2, l3 TO upserter",
			declined: Steps(Query("SET ROLE upserter"), prepare(plain), staysCold(1)), alter: "RESET ROLE; GRANT USAGE ON SCHEMA s TO upserter; SET ROLE upserter"},
		{cause: reason.UpsertDefaultPartition, fix: "Create partitions", setup: root + indexes + "CREATE TABLE rest PARTITION OF r DEFAULT", alter: "TRUNCATE r;" + leaf},
		{cause: reason.UpsertGrants, fix: "same owner and grants", setup: "GRANT SELECT ON r TO PUBLIC", alter: "GRANT SELECT ON m, l1, l2, l3 TO PUBLIC"},
		{cause: reason.UpsertColumns, fix: "root's defaults", setup: "ALTER TABLE l1 ALTER s SET DEFAULT 'leaf'", alter: "ALTER TABLE l1 ALTER s SET DEFAULT 'root'"},
		{cause: reason.UpsertIndexes, fix: "on the root only", setup: "CREATE UNIQUE INDEX own ON l1 (i)", alter: "DROP INDEX own"},
		{cause: reason.UpsertRootNotUnique, fix: "on the root", setup: root + indexes + leaf + "ALTER TABLE r DROP CONSTRAINT top", alter: "CREATE UNIQUE INDEX ON r (i)"},
	}
	var followed []*reason.Reason
	for _, r := range remedies {
		followed = append(followed, r.cause)
		t.Run(r.cause.Code, func(t *testing.T) {
			if !strings.HasPrefix(r.setup, root) {
				r.setup = tree + r.setup
			}
			if r.declined == nil {
				r.declined = staysCold(1)
			}
			RunProxied(t, Case{Setup: r.setup, Flags: eager, Script: Steps(prepare(cmp.Or(r.sql, plain)), r.declined,
				func(run *Run) { ExpectCause(t, run.Proxy, run.DB, r.cause, r.fix) },
				Query(r.alter), prepare(strings.Replace(plain, " r ", " public.r ", 1)), rewarm(1))})
		})
	}
	t.Run("no partitions, which only doctor says", func(t *testing.T) {
		RunProxied(t, Case{Setup: root + indexes, Flags: eager, Script: Steps(func(r *Run) {
			if advice, _ := Command(t, "doctor", r.DB.URL()).Output(); !strings.Contains(string(advice), reason.UpsertNoPartitions.Explanation) {
				t.Errorf("doctor says:\n%s", advice)
			}
		}, Query(leaf), prepare(plain), warm(1))})
	})
	ExpectEveryFixFollowed(t, true, append(followed, reason.UpsertNoPartitions), map[*reason.Reason]string{reason.UpsertPooled: "another deployment"})
}
