package faults

import (
	"slices"
	"testing"
	"time"

	"pgsluice/e2e/harness"
)

// laterStatement lasts long enough to meet a cancel that is repeated once too often.
const laterStatement = "ROLLBACK; SELECT pg_sleep(0.03)"

// With a message held back the server is between two of the proxy's statements, and drops the
// cancel. The parent stays locked, so a load that goes on waits for good.
func TestCancelBetweenAnyTwoSteps(t *testing.T) {
	t.Parallel()
	type cancelled struct {
		name, before string
		messages     []harness.Message
	}
	cases := []cancelled{
		{"commit", "BEGIN; SET CONSTRAINTS ALL DEFERRED;" + values(goodKey), []harness.Message{harness.Q("COMMIT")}},
		{"script", "", []harness.Message{harness.Q("SELECT 1; " + values(goodKey) + "; SELECT 2")}},
	}
	for _, l := range loads {
		if l.readies == 1 {
			cases = append(cases, cancelled{l.name, "", l.messages(goodKey)})
		}
	}
	server := trustingServer(t)
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, server, schema)
			client := r.dial()
			client.MustQuery(values(goodKey)) // a cold proxy only takes more steps of the same kind
			r.aside.MustQuery("DELETE FROM c")
			harness.TakeChecks(t, r.db)
			locker := harness.Dial(t, r.db.URL())
			locker.MustQuery("BEGIN; SELECT FROM p FOR UPDATE")
			step := 0
			for blocked := false; !blocked; {
				step++
				client.MustQuery(c.before)
				trap := r.relay.holdAt(step)
				// A COMMIT is forwarded, and with another statement behind it gets one cancel, as it would directly.
				pipelined := c.name != "commit"
				if client.Send(c.messages...); pipelined {
					client.Send(harness.Q(laterStatement))
				}
				harness.Eventually(t, "the load to stop", func() bool {
					blocked = r.value("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'") != "0"
					return blocked || trap.hasSprung()
				})
				client.Cancel()
				r.relay.release()
				if got := client.Await(harness.Ready); !slices.Equal(got.Errors(), []string{queryCanceled}) {
					t.Fatalf("at step %d: %s", step, got)
				}
				if !pipelined {
					client.Send(harness.Q(laterStatement))
				}
				if got := client.Await(harness.Ready); got.Errors() != nil {
					t.Fatalf("at step %d, the next statement: %s", step, got)
				}
			}
			locker.MustQuery("ROLLBACK")
			client.MustQuery(c.before)
			client.Run(harness.Send(c.messages...), harness.Await(harness.Ready))
			if stored, checks := r.value("SELECT count(*) FROM c"), harness.TakeChecks(t, r.db); stored != loadRows || checks.Native != 0 || checks.Lookups == 0 {
				t.Errorf("%d cancelled loads and a whole one stored %s rows, with %+v", step, stored, checks)
			}
		})
	}
}

// The proxy can fail a load before the server has the cancel. That must not find the next statement.
func TestSlowCancelSparesTheNextStatement(t *testing.T) {
	t.Parallel()
	r := newRig(t, trustingServer(t), schema)
	client := r.dial()
	trap := r.relay.holdAt(1)
	client.Send(harness.Q(values(goodKey)), harness.Q("SELECT pg_sleep(0.6)"))
	<-trap.sprung
	r.relay.cancels.Lock()
	go func() {
		defer r.relay.cancels.Unlock()
		for deadline := time.Now().Add(harness.Patience); r.relay.cancelsSeen.Load() == 0 && time.Now().Before(deadline); {
			time.Sleep(time.Millisecond)
		}
		r.relay.release()
		time.Sleep(300 * time.Millisecond) // for the proxy to get as far as it will
	}()
	client.Cancel()
	if got := client.Run(harness.Await(harness.Ready, harness.Ready)); !slices.Equal(got.Errors(), []string{queryCanceled}) || !slices.Equal(got.Tags(), []string{"SELECT 1"}) {
		t.Error(got)
	}
}

func TestAForwardedStatementIsCancelledOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, trustingServer(t), schema)
	client := r.dial()
	// On a busy machine the server can raise one cancel twice, so there are two handlers.
	const caught = " EXCEPTION WHEN query_canceled THEN PERFORM pg_sleep(0.1); END"
	client.Send(harness.Q("DO $$ BEGIN BEGIN PERFORM pg_sleep(60);"+caught+";"+caught+" $$"), harness.Q(values(goodKey)))
	harness.Eventually(t, "the sleep", func() bool {
		return r.value("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'") == "1"
	})
	client.Cancel()
	if got := client.Run(harness.Await(harness.Ready, harness.Ready)); !slices.Equal(got.Tags(), []string{"DO", "INSERT 0 " + loadRows}) {
		t.Error(got)
	}
	if cancels := r.relay.cancelsSeen.Load(); cancels != 1 {
		t.Errorf("the server got %d cancels", cancels)
	}
}
