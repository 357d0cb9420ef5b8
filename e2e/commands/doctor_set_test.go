package commands

import (
	"strings"
	"testing"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

func TestDoctorTriesSet(t *testing.T) {
	harness.Role(t, "set_allowed")
	harness.Role(t, "tenant", testdb.SetHook(t, "tenant"))
	db := testdb.New(t, `CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (pid int REFERENCES p); GRANT ALL ON p, c TO tenant`)
	url := harness.As("tenant", db.URL())

	db.Exec(t, "REVOKE set_allowed FROM tenant")
	run(t, nil, "doctor", url).expect(t, 1, "switch_privilege")
	db.Exec(t, "GRANT set_allowed TO tenant")
	if report := jsonReport[doctorReport](t, "doctor", url, 0); report.Tables[0].Copy.String() != "accelerated" {
		t.Errorf("for a role that the hook allows: %+v", report)
	}
}

func TestDoctorHasAdviceForThoseWithoutASuperuser(t *testing.T) {
	harness.Role(t, "lodger")
	db := testdb.New(t, `CREATE TABLE p (id int PRIMARY KEY); CREATE TABLE c (pid int REFERENCES p); GRANT ALL ON p, c TO lodger`)
	url := harness.As("lodger", db.URL())
	run(t, nil, "doctor", url).expect(t, 1, "Or:   Without a superuser")

	db.Exec(t, "CREATE ROLE rds_superuser")
	defer db.Exec(t, "DROP ROLE rds_superuser")
	run(t, nil, "doctor", url).expect(t, 1, "GRANT rds_superuser TO lodger;")
	script := run(t, nil, "doctor", "--sql", url)
	script.expect(t, 1, "GRANT rds_superuser TO lodger;", "left for you to try")
	for line := range strings.Lines(script.stdout) {
		if line != "\n" && !strings.HasPrefix(line, "-- ") {
			t.Errorf("the service may refuse: %s", line)
		}
	}
}

func TestDoctorsAdviceOnAivenCanBeFollowed(t *testing.T) {
	const function = "aiven_extras.session_replication_role"
	harness.Role(t, "guest")
	db := testdb.New(t, family, "GRANT ALL ON p, c, d TO guest; CREATE ROLE avnadmin")
	defer db.Exec(t, "DROP ROLE avnadmin")
	url := harness.As("guest", db.URL())
	run(t, nil, "doctor", url).expect(t, 1, "CREATE EXTENSION aiven_extras", "may call "+function)
	db.Exec(t, strings.ReplaceAll(harness.AivenStandIn, "{role}", "guest")+"REVOKE ALL ON FUNCTION "+function+" FROM PUBLIC")
	run(t, nil, "doctor", "--sql", url).expect(t, 1, "may call "+function, "-- GRANT ")

	db.Exec(t, "GRANT EXECUTE ON FUNCTION "+function+" TO guest")
	run(t, nil, "doctor", url).expect(t, 0)
	harness.TakeChecks(t, db)
	runJob(t, db, url, load("c", 100), "--min-rows", "1")
	if checks := harness.TakeChecks(t, db); checks.Native != 0 || checks.Lookups == 0 {
		t.Errorf("not accelerated: %+v", checks)
	}
}
