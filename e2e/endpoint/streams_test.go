package endpoint

import (
	"os"
	"path/filepath"
	"testing"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

func TestNotificationsAndCopyTo(t *testing.T) {
	t.Parallel()
	const copyOut = "COPY (SELECT g, repeat('x', g * 100) FROM generate_series(1, 300) g) TO STDOUT"
	harness.CompareAll(t, []harness.Case{
		{Name: "own notification", Script: harness.Query("LISTEN news", "BEGIN; NOTIFY news, 'mine'", "COMMIT")},
		{Name: "notification while idle", Script: harness.Steps(
			harness.Query("LISTEN news"), harness.Aside("NOTIFY news, 'theirs'"), harness.Await(harness.Notification))},
		{Name: "COPY TO", Script: harness.Steps(harness.Query(copyOut), harness.Extended(copyOut))},
		{Name: "COPY TO fails midway", Errors: "22012",
			Script: harness.Query("COPY (SELECT 1 / (500 - g) FROM generate_series(1, 900) g) TO STDOUT")},
	})
}

func runProgram(t *testing.T, name string, args ...string) string {
	t.Helper()
	out, err := program(t, name, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, out)
	}
	return string(out)
}

func TestReplicationConnections(t *testing.T) {
	t.Parallel()
	db := testdb.NewOn(t, secureServer(t), schema)
	url := db.URLVia(harness.StartProxy(t, db.Server.Addr(), "--min-rows", "1").Addr)

	// This takes two physical connections: one for the files and one that streams WAL.
	backup := filepath.Join(t.TempDir(), "backup")
	runProgram(t, "pg_basebackup", "-d", url, "-D", backup, "--wal-method=stream", "--checkpoint=fast", "--no-sync")
	wantText(t, string(must(os.ReadFile(filepath.Join(backup, "backup_label")))(t)), "BACKUP METHOD: streamed")
	if db.Server.Major >= 13 {
		wantText(t, runProgram(t, "pg_verifybackup", backup), "successfully verified")
	}

	runProgram(t, "pg_recvlogical", "-d", url, "--slot", db.Name, "--create-slot")
	// A logical connection also takes SQL, though not the extended protocol that a bracket needs.
	wantText(t, psql(t, url+"&replication=database", "INSERT INTO c VALUES (7, 1), (8, 2)"), "INSERT 0 2")
	end := psql(t, url, "SELECT pg_current_wal_lsn()")
	changes := runProgram(t, "pg_recvlogical", "-d", url, "--slot", db.Name, "--start", "--no-loop", "--endpos", end, "--file", "-")
	wantText(t, changes, "table public.c: INSERT: id[integer]:8 pid[integer]:2")
}
