package faults

import (
	"slices"
	"testing"

	"pgsluice/e2e/harness"
)

// No lock covers a schema's name, so the hand-back may reach an empty namesake of its table.
func TestASchemaLendsItsNameDuringAHandBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, trustingServer(t), `CREATE SCHEMA live; CREATE SCHEMA spare; CREATE TABLE p (id int PRIMARY KEY);
		CREATE TABLE live.c1 (id int, pid int REFERENCES p INITIALLY DEFERRED); CREATE TABLE spare.c1 (LIKE live.c1)`)
	client := r.dial()
	client.Run(harness.Query("BEGIN", "INSERT INTO live.c1 VALUES (1, 9), (2, 9)"))
	trap := r.relay.holdAtText(1, []byte("pgsluice hand-back"))
	client.Send(harness.Q("COMMIT"))
	harness.Eventually(t, "the hand-back", trap.hasSprung)
	r.aside.MustQuery("ALTER SCHEMA live RENAME TO x; ALTER SCHEMA spare RENAME TO live; ALTER SCHEMA x RENAME TO spare")
	r.relay.release()
	got := client.Await(harness.Ready)
	if stored := r.value("SELECT count(*) FROM spare.c1"); stored != "0" || !slices.Equal(got.Errors(), []string{"40001"}) {
		t.Errorf("%s orphans are stored, after:\n%s", stored, got)
	}
}
