package loads

import (
	"strings"
	"testing"

	. "pgsluice/e2e/harness"
)

func TestSetConstraintsOutOfSight(t *testing.T) {
	t.Parallel()
	deferrable := strings.Replace(deferred, " INITIALLY DEFERRED", "", 1)
	function := func(body string) string {
		return "CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$BEGIN " + body + "; END$$;"
	}
	const dynamic = "EXECUTE concat('SET CON', 'STRAINTS ALL DEFERRED')"
	loseParent := Query("SET LOCAL session_replication_role = replica", "DELETE FROM p WHERE id = 3", "SET LOCAL session_replication_role = origin", "COMMIT")
	defers := func(name, setup string, hide ...string) Case {
		return Case{Name: name, Setup: deferrable + setup, Errors: orphan, Want: Declined("deferred_key"),
			Script: Steps(Query("BEGIN"), Query(hide...), copyKey("3"), noParentLocked, loseParent)}
	}
	// The key seems immediate, so it is looked up at the load as well as at the commit.
	unseen := func(name, setup string, commit Step) Case {
		return Case{Name: name, Setup: deferrable + setup, Errors: orphan, Want: All(Batched, HandedBack),
			Script: Steps(Query("BEGIN", "SELECT f()"), copyKey("3"), commit)}
	}
	unread := defers("beyond the inspection limit", "", "SELECT 1; /*"+strings.Repeat("x", 70_000)+"*/ SET CONSTRAINTS ALL DEFERRED")
	unread.Flags = []string{"--min-rows", "1", "--inspect-limit", "64KiB"}
	CompareAll(t, []Case{
		unseen("a function defers the key", function("SET CONSTRAINTS ALL DEFERRED"), loseParent),
		unseen("a function builds the statement", function(dynamic), loseParent),
		unseen("the parent is lost in a Query that cannot be cut", function(dynamic),
			Query("COPY (SELECT 1) TO STDOUT; SET LOCAL session_replication_role = replica; DELETE FROM p WHERE id = 3; COMMIT")),
		unseen("the commit comes with triggers off", function(dynamic), Query("SET LOCAL session_replication_role = replica", "DELETE FROM p", "COMMIT")),
		defers("a DO builds the statement", "", "DO $$BEGIN "+dynamic+"; END$$"),
		defers("a DO names the statement", "", "DO 'BEGIN SET CONSTRAINTS ALL DEFERRED; END'"),
		defers("in an encoding that the proxy cannot read", "",
			"SET LOCAL client_encoding = SJIS", "SELECT length('\x83\x5c'); SET CONSTRAINTS ALL DEFERRED", "SET LOCAL client_encoding = UTF8"),
		unread,
		{Name: "a function makes the key immediate before the load", Setup: deferred + function("SET CONSTRAINTS fk IMMEDIATE"), Errors: orphan, Want: HandedBack,
			Tolerate: func(replies Replies) Replies { return replies.OfType(Error) }, // it comes at the commit
			Script:   Steps(Query("BEGIN", "SELECT f()"), copyKey("9"), Query("END"))},
		accelerated("a load that is its own transaction", deferred+function("SET CONSTRAINTS ALL IMMEDIATE"), insertKey),
		accelerated("an EXECUTE beside a key that is deferred already", deferred+function(dynamic), inTransaction(copyKey)),
		accelerated("a function beside a key that is not deferrable", family+function("SET CONSTRAINTS ALL DEFERRED"), inTransaction(copyKey)),
		{Name: "the function is gone by the time of the load", Setup: deferrable + function("SET CONSTRAINTS ALL DEFERRED"), Want: HandedBack,
			Script: Steps(Query("BEGIN", "SELECT f()", "DROP FUNCTION f"), copyKey("9"), Query("INSERT INTO p VALUES (9)", "COMMIT"))},
	})
}
