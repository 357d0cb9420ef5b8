package faults

import (
	"slices"
	"strings"
	"testing"

	"pgsluice/e2e/harness"
)

// The COMMIT is with the proxy from the start. A purge is kept whole or not at all.
func TestProxyKilledInMidCascade(t *testing.T) {
	t.Parallel()
	const (
		tables = `CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (id int PRIMARY KEY, pid int REFERENCES p ON DELETE CASCADE);
			CREATE TABLE g (cid int REFERENCES c ON DELETE SET NULL)`
		fill   = "DELETE FROM g; DELETE FROM p; INSERT INTO p VALUES (1); INSERT INTO c VALUES (1, 1); INSERT INTO g VALUES (1)"
		counts = "SELECT (SELECT count(*) FROM p), (SELECT count(*) FROM c), (SELECT count(cid) FROM g)"
	)
	server := trustingServer(t)
	for name, messages := range map[string][]harness.Message{
		"alone":      synced(harness.Statement("DELETE FROM p WHERE id > $1", 0)),
		"in a block": {harness.Q("BEGIN"), harness.Q("DELETE FROM p"), harness.Q("COMMIT")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, server, tables)
			readies := slices.Repeat([]byte{harness.Ready}, map[string]int{"alone": 1, "in a block": 3}[name])
			for step, struck := 1, true; struck; step++ {
				r.aside.MustQuery(fill)
				client := r.dial()
				trap := r.relay.holdAt(step)
				client.Send(messages...)
				answered := make(chan struct{})
				go func() {
					defer close(answered)
					client.Run(harness.Await(readies...))
				}()
				select {
				case <-trap.sprung:
					r.proxy.Kill()
				case <-answered:
					struck = false
				}
				r.relay.release()
				<-answered
				r.hangUp(client)
				if left := r.value(counts); left != "0|0|0" && (left != "1|1|1" || !struck) {
					t.Fatalf("at step %d, the tables are left with %s rows\n%s", step, left, client.Replies)
				}
				if struck {
					r.startProxy()
				}
			}
			if v := r.proxy.VerdictsIn(t, r.db.Name, 1)[0]; !v.Accelerated {
				t.Errorf("the DELETE is not accelerated, so it proves nothing: %+v", v)
			}
		})
	}
}

// The server drops a cancel that finds it idle, so the relay has each statement of the undo cancel itself.
func TestCancelWhileADeleteIsUndone(t *testing.T) {
	t.Parallel()
	r := newRig(t, trustingServer(t), schema+"; INSERT INTO c VALUES (1, 1)")
	client := r.dial()
	client.Query("DELETE FROM p") // so that no question of a cold proxy's is struck
	for _, c := range []struct{ before, struck, status, after string }{
		{"", "BEGIN", `"I"`, ""},
		{"", "ROLLBACK", `"I"`, ""},
		{"BEGIN; SAVEPOINT s", "ROLLBACK TO pgsluice_delete", `"E"`, "ROLLBACK TO s; COMMIT"},
		{"BEGIN; SAVEPOINT s", "RELEASE pgsluice_delete", `"E"`, "ROLLBACK TO s; COMMIT"},
	} {
		for _, send := range []harness.Step{harness.Query("DELETE FROM p"), harness.Extended("DELETE FROM p")} {
			client.MustQuery(c.before)
			r.relay.doomed.Store(&c.struck)
			if got := client.Run(send); !slices.Equal(got.Errors(), []string{queryCanceled}) || !strings.HasSuffix(got[len(got)-1].Text, c.status) {
				t.Fatalf("at %s, want a cancel and then %s:\n%s", c.struck, c.status, got)
			}
			if client.MustQuery(c.after); r.value("SELECT count(*) FROM p") != "3" || !triggersAreOn(client) {
				t.Fatalf("at %s, rows were deleted or triggers left off", c.struck)
			}
		}
	}
}
