package faults

import (
	"slices"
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
