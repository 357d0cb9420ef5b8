package loads

import (
	"strings"
	"testing"

	. "pgsluice/e2e/harness"
)

func TestAivensFunction(t *testing.T) {
	t.Parallel()
	Role(t, "plain")
	const granted = family + allGrants + AivenStandIn
	// The source shows whether the setting was reset, or merely set back.
	show := Query("SELECT setting, source FROM pg_settings WHERE name = 'session_replication_role'")
	shown := func(l load) load { return func(key string) Step { return Steps(l(key), show) } }
	batch := batchKinds["Query"]
	standing := func(end ...Step) Step {
		return Steps(Query("BEGIN; SAVEPOINT s"), batch("1"), batch("1"), batch("2"), batch("3"), Steps(end...), show)
	}
	cases := []Case{
		accelerated("every way to arrive", granted, shown(insertKey), shown(copyKey), shown(extended(twoKeys)), shown(inTransaction(copyKey)), shown(afterOtherWork)),
		{Name: "every way to end", Setup: granted, Flags: standingFlags, Errors: orphan, Want: Batched, Script: Steps(
			standing(Query("COMMIT")), standing(Query("ROLLBACK")), standing(Query("ROLLBACK TO s"), show, Query("COMMIT")),
			standing(batch("9"), Query("ROLLBACK TO s"), show, Query("COMMIT")))},
		{Name: "deletes, finished and undone", Errors: times(2, orphan), Want: Batched,
			Setup: purgeable(cascades, setsNull) + "CREATE TABLE r (cid int REFERENCES c); INSERT INTO r VALUES (9); GRANT ALL ON p, c, g, r TO {role};" + AivenStandIn,
			Script: Steps(Query(firstTwo), show, Query("DELETE FROM p"), show, Query("BEGIN; SAVEPOINT s", "DELETE FROM p", "ROLLBACK TO s"), show,
				Expect("in a block", Accelerated, Query("DELETE FROM p WHERE id = 3")), show, Query("COMMIT"), show)},
		{Name: "a cancel", Setup: granted, Errors: "57014", Tolerate: withoutContext, Script: Steps(Expect("before", Accelerated, insertKey("3")),
			Aside("BEGIN; SELECT FROM p FOR UPDATE"), Send(Q(fill(twoKeys, "3"))), AwaitBlocked(), Cancel(), Await(Ready), Aside("COMMIT"), show)},
		accelerated("a deferred key", parent+"CREATE TABLE c (id int, pid int REFERENCES p INITIALLY DEFERRED);"+allGrants+AivenStandIn, shown(inTransaction(insertKey))),
		{Name: "a client that leaves in mid-load", Setup: granted, Errors: orphan, Script: Steps(func(r *Run) {
			leaver := Dial(r.T, r.URL)
			leaver.Run(Send(Q("COPY c FROM STDIN")), Await(CopyIn), Send(CopyData("1\t9\n")...))
			leaver.Close()
		}, show, Query("SET pgsluice.mode = off"), insertKey("9"))},
		{Name: "the session's own value", Setup: granted, Script: Steps(Expect("before", Accelerated, insertKey("3")),
			Expect("after", Declined("switch_privilege"), Query("BEGIN", "SELECT aiven_extras.session_replication_role('local')"), insertKey("3"), show, Query("ROLLBACK")))},
		{Name: "the right is taken away", Setup: granted, Script: Steps(Expect("before", Accelerated, insertKey("3")),
			Aside("REVOKE EXECUTE ON FUNCTION aiven_extras.session_replication_role FROM PUBLIC"), Expect("after", Declined("switch_privilege"), insertKey("3")))},
		declined("switch_privilege", "another body", strings.Replace(granted, "BEGIN", "BEGIN NULL;", 1), insertKey),
		declined("switch_privilege", "a function that ignores NULL", strings.Replace(granted, "SECURITY", "STRICT SECURITY", 1), insertKey),
	}
	for i := range cases {
		cases[i] = as("plain", cases[i])
	}
	CompareAll(t, cases)
}
