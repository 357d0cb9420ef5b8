package commands

import (
	"maps"
	"regexp"
	"testing"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

func TestDoctorSaysWhichDeletesGain(t *testing.T) {
	harness.Role(t, "janitor")
	db := testdb.New(t, `
		CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (id int PRIMARY KEY, pid int REFERENCES p ON DELETE CASCADE);
		CREATE TABLE g (cid int REFERENCES c ON DELETE SET NULL); INSERT INTO p VALUES (1); INSERT INTO c VALUES (1, 1); INSERT INTO g VALUES (1);
		CREATE TABLE q (id int PRIMARY KEY); CREATE TABLE audited (id int PRIMARY KEY, qid int REFERENCES q ON DELETE CASCADE);
		CREATE TABLE below (id int REFERENCES audited);
		CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END';
		CREATE TRIGGER audit BEFORE DELETE ON audited FOR EACH ROW EXECUTE FUNCTION audit();
		GRANT DELETE ON p TO janitor`)
	expect := func(url string, want map[string]string) {
		t.Helper()
		got := map[string]string{}
		for _, table := range jsonReport[doctorReport](t, "doctor", url, 0).Tables {
			if table.Delete != nil {
				got[table.Table] = table.Delete.String()
			}
		}
		if !maps.Equal(got, want) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
	expect(db.URL(), map[string]string{"public.p": "accelerated", "public.c": "accelerated", "public.q": "conditional user_trigger", "public.audited": "declined user_trigger"})
	run(t, nil, "doctor", db.URL()).expect(t, 0, "REFERENCED TABLE", "conditional", "Here: on public.audited")

	url := harness.As("janitor", db.URL())
	expect(url, map[string]string{"public.p": "declined switch_privilege child_privilege referrer_privilege"})
	script := run(t, nil, "doctor", "--sql", url)
	script.expect(t, 0, `-- GRANT SELECT, DELETE ON "public"."c" TO janitor;`, `-- GRANT SELECT, UPDATE ON "public"."g" TO janitor;`)
	runScript(t, db, regexp.MustCompile(`(?m)^-- (GRANT|REVOKE|CREATE|  AS)`).ReplaceAllString(script.stdout, "$1"))

	proxy := harness.StartProxy(t, testdb.Server(t).Addr(), "--min-rows", "1")
	harness.TakeChecks(t, db)
	harness.Dial(t, harness.As("janitor", db.URLVia(proxy.Addr))).MustQuery("DELETE FROM p")
	if checks := harness.TakeChecks(t, db); checks.Native != 0 || checks.Lookups == 0 {
		t.Errorf("the delete was not accelerated: %+v", checks)
	}
}
