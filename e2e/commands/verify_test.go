package commands

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest"
	"pgsluice/internal/pgtest/testdb"
)

// verifyReport is the documented JSON, spelled out apart from the code that writes it.
type verifyReport struct {
	Server      string `json:"server"`
	Database    string `json:"database"`
	Orphans     int    `json:"orphans"`
	Complete    bool   `json:"complete"`
	Constraints []struct {
		Name      string   `json:"name"`
		Table     string   `json:"table"`
		Parent    string   `json:"parent"`
		Validated bool     `json:"validated"`
		Enforced  bool     `json:"enforced"`
		Status    string   `json:"status"`
		Orphans   int      `json:"orphans"`
		Query     string   `json:"query"`
		Hidden    []string `json:"hidden"`
	} `json:"constraints"`
}

const (
	triggersOff = "SET LOCAL session_replication_role = replica; "
	plainTables = `CREATE TABLE p (id int PRIMARY KEY, secret text); INSERT INTO p VALUES (1), (2);
		CREATE TABLE c (pid int REFERENCES p, secret text); INSERT INTO c VALUES (1), (NULL);`
)

// Each case has one key, from c to p, and rows for c of which Postgres accepts some and refuses others.
var keyCases = []struct {
	name     string
	minMajor int
	schema   string
	rows     []string
}{
	{"plain", 0, plainTables, []string{"2", "3", "3", "NULL"}},
	{"composite, columns in another order", 0, `CREATE TABLE p (a int, b int, PRIMARY KEY (a, b)); INSERT INTO p VALUES (1, 2), (3, 4);
		CREATE TABLE c (y int, x int, FOREIGN KEY (x, y) REFERENCES p)`,
		[]string{"2, 1", "1, 2", "4, 1", "9, NULL", "NULL, NULL"}},
	{"match full", 0, `CREATE TABLE p (a int, b int, UNIQUE (a, b)); INSERT INTO p VALUES (1, 2), (1, NULL);
		CREATE TABLE c (a int, b int, FOREIGN KEY (a, b) REFERENCES p (a, b) MATCH FULL)`,
		[]string{"1, 2", "1, NULL", "NULL, 2", "NULL, NULL", "2, 2"}},
	{"both partitioned", 0, `CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id);
		CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10); CREATE TABLE p2 PARTITION OF p DEFAULT; INSERT INTO p VALUES (1), (11);
		CREATE TABLE c (pid int REFERENCES p) PARTITION BY LIST (pid);
		CREATE TABLE c1 PARTITION OF c FOR VALUES IN (1, 2); CREATE TABLE c2 PARTITION OF c DEFAULT`,
		[]string{"1", "2", "11", "12"}},
	{"key on one leaf", 0, `CREATE TABLE p (id int PRIMARY KEY); INSERT INTO p VALUES (1); CREATE TABLE c (pid int) PARTITION BY LIST (pid);
		CREATE TABLE c1 PARTITION OF c (FOREIGN KEY (pid) REFERENCES p) FOR VALUES IN (1, 2); CREATE TABLE c2 PARTITION OF c DEFAULT`,
		[]string{"1", "2", "3"}},
	{"inheritance", 0, plainTables + `CREATE TABLE p_heir () INHERITS (p); INSERT INTO p_heir VALUES (7);
		CREATE TABLE c_heir () INHERITS (c); INSERT INTO c_heir VALUES (8)`,
		[]string{"1", "7"}},
	{"self-reference", 0, `CREATE TABLE c (id int PRIMARY KEY, boss int REFERENCES c)`, []string{"1, 1", "2, 1", "3, 9"}},
	{"numeric parent, bigint child", 0, `CREATE TABLE p (id numeric PRIMARY KEY); INSERT INTO p VALUES (1.0), (2.4);
		CREATE TABLE c (pid bigint REFERENCES p)`, []string{"1", "2"}},
	{"smallint parent, bigint child", 0, `CREATE TABLE p (id smallint PRIMARY KEY); INSERT INTO p VALUES (1);
		CREATE TABLE c (pid bigint REFERENCES p)`, []string{"1", "4294967297"}},
	{"text parent, char child", 0, `CREATE TABLE p (id text PRIMARY KEY); INSERT INTO p VALUES ('a  '), ('b');
		CREATE TABLE c (pid char(3) REFERENCES p)`, []string{"'a'", "'b'"}},
	{"char parent, text child", 0, `CREATE TABLE p (id char(3) PRIMARY KEY); INSERT INTO p VALUES ('a'), ('bc');
		CREATE TABLE c (pid text REFERENCES p)`, []string{"'a '", "'bc'", "'ax'"}},
	{"citext in its own schema", 0, `CREATE SCHEMA "Ext"; CREATE EXTENSION citext SCHEMA "Ext";
		CREATE TABLE p (id "Ext".citext PRIMARY KEY); INSERT INTO p VALUES ('Ab');
		CREATE TABLE c (pid "Ext".citext REFERENCES p)`, []string{"'aB'", "'ac'"}},
	{"different collations", 0, `CREATE TABLE p (id varchar COLLATE "C" PRIMARY KEY); INSERT INTO p VALUES ('a');
		CREATE TABLE c (pid text COLLATE "POSIX" REFERENCES p)`, []string{"'a'", "'A'"}},
	{"case-blind collation", 16, `CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
		CREATE TABLE p (id text COLLATE blind PRIMARY KEY); INSERT INTO p VALUES ('a');
		CREATE TABLE c (pid text COLLATE blind REFERENCES p)`, []string{"'A'", "'b'"}},
	{"enum, domain, array and odd names", 0, `CREATE TYPE mood AS ENUM ('x', 'y'); CREATE DOMAIN "my int" AS int;
		CREATE TABLE "P ""1" ("select" mood, "a%b" "my int", tags int[], PRIMARY KEY ("select", "a%b", tags)); INSERT INTO "P ""1" VALUES ('x', 1, '{1}');
		CREATE TABLE c ("from" mood, "B" "my int", tags int[], FOREIGN KEY ("from", "B", tags) REFERENCES "P ""1")`,
		[]string{"'x', 1, '{1}'", "'y', 1, '{1}'", "'x', 1, '{2}'"}},
	{"row type with a null field", 0, `CREATE TYPE pair AS (a int, b int); CREATE TABLE p (id pair PRIMARY KEY); INSERT INTO p VALUES ('(1,)');
		CREATE TABLE c (pid pair REFERENCES p)`, []string{"'(1,)'", "'(2,)'", "NULL"}},
	{"temporal", 18, `CREATE TABLE p (id int4range, during int4range, PRIMARY KEY (id, during WITHOUT OVERLAPS));
		INSERT INTO p VALUES ('[1,2)', '[0,5)'), ('[1,2)', '[5,9)');
		CREATE TABLE c (id int4range, during int4range, FOREIGN KEY (id, PERIOD during) REFERENCES p (id, PERIOD during))`,
		[]string{"'[1,2)', '[3,7)'", "'[1,2)', '[7,12)'", "'[2,3)', '[3,4)'", "'[1,2)', 'empty'"}},
}

// Postgres is the oracle: the orphans are the rows that it refuses, which the test then forces in.
func TestVerifyCountsTheRowsThatPostgresRefuses(t *testing.T) {
	for _, c := range keyCases {
		if testdb.Server(t).Major < c.minMajor {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			db := testdb.New(t)
			conn := db.Connect(t)
			if _, err := conn.Exec(t.Context(), c.schema); err != nil && strings.Contains(err.Error(), "ICU is not supported") {
				t.Skip("this build of PostgreSQL has no ICU")
			} else if err != nil {
				t.Fatal(err)
			}
			refused := 0
			for _, row := range c.rows {
				insert := "INSERT INTO c VALUES (" + row + ")"
				_, err := conn.Exec(t.Context(), insert)
				if violation := new(pgconn.PgError); errors.As(err, &violation) && violation.Code == "23503" {
					refused++
					_, err = conn.Exec(t.Context(), triggersOff+insert)
				}
				if err != nil {
					t.Fatal(err)
				}
			}
			if refused == 0 || refused == len(c.rows) {
				t.Fatalf("Postgres refused %d of %d rows, so the case shows nothing", refused, len(c.rows))
			}
			report := jsonReport[verifyReport](t, "verify", db.URL(), 1)
			if len(report.Constraints) != 1 || report.Orphans != refused || report.Constraints[0].Orphans != refused || !report.Complete {
				t.Fatalf("want one constraint with %d orphans, got %+v", refused, report)
			}
			listed, err := conn.Exec(t.Context(), report.Constraints[0].Query)
			if err != nil || listed.RowsAffected() != int64(refused) {
				t.Errorf("%s listed %d rows (%v), want %d", report.Constraints[0].Query, listed.RowsAffected(), err, refused)
			}
		})
	}
}

func TestVerifyReportsEachConstraint(t *testing.T) {
	db := testdb.New(t, plainTables, `CREATE TABLE old (pid int); INSERT INTO old VALUES (1), (5);
		ALTER TABLE old ADD CONSTRAINT late FOREIGN KEY (pid) REFERENCES p NOT VALID`)
	run(t, nil, "verify", db.URL()).expect(t, 1,
		"ok       c_pid_fkey on public.c -> public.p\n",
		"ORPHANS  late on public.old -> public.p (NOT VALID): 1 row\n",
		"Scanned 2 of 2 foreign keys and found 1 orphan.")
	if db.Server.Major >= 18 {
		db.Exec(t, "ALTER TABLE old ALTER CONSTRAINT late NOT ENFORCED")
		run(t, nil, "verify", db.URL()).expect(t, 1, "(NOT ENFORCED): 1 row")
	}
}

func TestVerifyFindsItsDatabaseAsLibpqDoes(t *testing.T) {
	db := testdb.New(t, plainTables)
	s := db.Server
	env := []string{"PGHOST=" + s.SocketDir, fmt.Sprint("PGPORT=", s.Port), "PGUSER=" + s.User, "PGPASSWORD=" + s.Password}
	services := t.TempDir()
	if err := os.WriteFile(services+"/pg_service.conf", []byte("[shop]\nhostaddr="+pgtest.Host+"\ndbname="+db.Name), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, got := range map[string]outcome{
		"URL":       run(t, nil, "verify", db.URL()),
		"variables": run(t, append(env, "PGDATABASE="+db.Name), "verify"),
		"name":      run(t, env, "verify", db.Name),
		"hostaddr":  run(t, append(env, "PGHOST=elsewhere.invalid", "PGHOSTADDR="+pgtest.Host), "verify", db.Name),
		"service":   run(t, append(env, "PGSYSCONFDIR="+services, "PGSERVICE=absent", "PGHOST=elsewhere.invalid"), "verify", "service=shop"),
		"two hosts": run(t, env, "verify", "postgres://"+harness.FreeAddr(t)+","+s.Addr()+"/"+db.Name+"?keepalives=1&gssencmode=disable"),
		"keywords":  run(t, env, "verify", "dbname="+db.Name+" options='-c default_transaction_read_only=on'"),
	} {
		got.expect(t, 0, "Database "+db.Name+" at ", fmt.Sprintln(s.Port), "Scanned 1 of 1 foreign key and found 0 orphans.")
		if !strings.Contains(got.stderr, "[1/1] scanning public.c") || strings.Contains(got.stdout, "[1/1]") {
			t.Errorf("%s: progress belongs on stderr alone: %+v", name, got)
		}
	}
}

func TestVerifySaysWhatIsHidden(t *testing.T) {
	harness.Role(t, "auditor")
	const grants = "GRANT SELECT (id) ON p TO auditor; GRANT SELECT (pid) ON c TO auditor;"
	for change, want := range map[string]string{
		"REVOKE ALL ON p FROM auditor":            "no SELECT right on public.p (id)",
		"REVOKE ALL ON c FROM auditor":            "no SELECT right on public.c (pid)",
		"REVOKE ALL ON SCHEMA public FROM PUBLIC": "no USAGE right on schema public",
		"ALTER TABLE p ENABLE ROW LEVEL SECURITY": "row security filters public.p",
		"ALTER TABLE c ENABLE ROW LEVEL SECURITY": "row security filters public.c",
	} {
		t.Run(want, func(t *testing.T) {
			db := testdb.New(t, plainTables, grants)
			jsonReport[verifyReport](t, "verify", harness.As("auditor", db.URL()), 0)
			db.Exec(t, change)
			report := jsonReport[verifyReport](t, "verify", harness.As("auditor", db.URL()), 3)
			if c := report.Constraints[0]; report.Complete || c.Status != "hidden" || strings.Join(c.Hidden, "; ") != want {
				t.Errorf("got %+v, want it hidden by %q", report, want)
			}
		})
	}

	t.Run("orphans outrank hidden rows", func(t *testing.T) {
		db := testdb.New(t, plainTables, grants, "CREATE TABLE private (pid int REFERENCES p)", triggersOff+"INSERT INTO c VALUES (9)")
		run(t, nil, "verify", harness.As("auditor", db.URL())).expect(t, 1, "ORPHANS  c_pid_fkey", "HIDDEN   private_pid_fkey", "Scanned 1 of 2", "BYPASSRLS")
	})
}

func TestVerifyCannotRun(t *testing.T) {
	db := testdb.New(t, plainTables)
	port, err := pgtest.FreePort()
	if err != nil {
		t.Fatal(err)
	}
	const password = "hunter2"
	for dsn, want := range map[string]string{
		strings.Replace(db.URL(), db.Server.Password, password, 1): "password authentication failed",
		db.URLVia(net.JoinHostPort(pgtest.Host, fmt.Sprint(port))): "connection refused",
		"postgres://me:" + password + "%zz@127.0.0.1:port/db":      "cannot read the DSN",
		"host=127.0.0.1 password = '" + password:                   "cannot read the DSN",
	} {
		got := run(t, nil, "verify", "--json", dsn)
		got.expect(t, 2, want)
		if got.stdout != "" || strings.Contains(got.stderr, password) || strings.Contains(got.stderr, db.Server.Password) {
			t.Errorf("want no report and no password, got %+v", got)
		}
	}

	if _, err := db.Connect(t).Exec(t.Context(), "BEGIN; LOCK TABLE p"); err != nil {
		t.Fatal(err)
	}
	run(t, []string{"PGOPTIONS=-c lock_timeout=500"}, "verify", db.URL()).expect(t, 2, "scan public.c for c_pid_fkey", "lock timeout")
}

func TestWhatCannotBeHonouredIsRefused(t *testing.T) {
	db := testdb.New(t, plainTables)
	s := db.Server
	passfile := t.TempDir() + "/pgpass"
	if err := os.WriteFile(passfile, []byte(pgtest.Host+":*:*:*:first"), 0o600); err != nil {
		t.Fatal(err)
	}
	base := []string{"PGHOST=" + pgtest.Host, fmt.Sprint("PGPORT=", s.Port), "PGUSER=" + s.User, "PGPASSWORD=" + s.Password, "PGDATABASE=" + db.Name}
	for _, c := range []struct{ env, dsn, want string }{
		{"PGGSSENCMODE=require", "", "gssencmode=require"},
		{"PGSSLROOTCERT=/ca PGSSLCRL=/crl", "", "revocation list"},
		{"PGREQUIREPEER=somebody PGHOST=" + s.SocketDir, "", "requirepeer"},
		{"PGREQUIRESSL=1", "", "refused TLS"},
		{"PGSSLMODE=verify-ca HOME=/absent", "", "needs sslrootcert"},
		{"PGREQUIREAUTH=md5", "", "require_auth"},
		{"", "sslmod=verify-full", `"sslmod"`},
		{"PGPASSWORD= PGPASSFILE=" + passfile, "host=" + pgtest.Host + ",localhost", "different passwords"},
	} {
		for _, name := range []string{"verify", "doctor"} {
			run(t, append(base, strings.Fields(c.env)...), name, c.dsn).expect(t, 2, c.want)
		}
	}
}

func TestVerifyScansAPartitionWhoseDetachIsPending(t *testing.T) {
	if testdb.Server(t).Major < 14 {
		t.Skip("DETACH CONCURRENTLY came with 14")
	}
	db := testdb.New(t, `CREATE TABLE p (id int PRIMARY KEY) PARTITION BY LIST (id); CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1); INSERT INTO p VALUES (1);
		CREATE TABLE c (pid int REFERENCES p) PARTITION BY LIST (pid); CREATE TABLE stays PARTITION OF c FOR VALUES IN (3);
		CREATE TABLE leaves PARTITION OF c FOR VALUES IN (1, 2) PARTITION BY LIST (pid); CREATE TABLE leaf PARTITION OF leaves DEFAULT`,
		triggersOff+"INSERT INTO c VALUES (1), (2), (2), (3)")
	harness.Dial(t, db.URL()).MustQuery("BEGIN; SELECT FROM c")
	detach, watcher := db.Connect(t), harness.Dial(t, db.URL())
	ended := make(chan error)
	go func() {
		_, err := detach.Exec(t.Context(), "ALTER TABLE c DETACH PARTITION leaves CONCURRENTLY")
		ended <- err
	}()
	harness.Eventually(t, "the detach to wait", func() bool {
		return len(watcher.MustQuery("SELECT FROM pg_inherits WHERE inhdetachpending").Rows()) > 0
	})
	watcher.MustQuery(fmt.Sprintf("SELECT pg_cancel_backend(%d)", detach.PgConn().PID()))
	if <-ended == nil {
		t.Fatal("the detach finished")
	}
	run(t, nil, "verify", db.URL()).expect(t, 1, "on public.c -> public.p: 1 row", "on public.leaves -> public.p: 2 rows", "2 of 2 foreign keys and found 3 orphans")
}

// hostileName would clear the screen, and forge a line.
const hostileName = "\"x\x1b[2J\u009b\u202e\\\nok       forged\""

func (o outcome) expectPrintable(t *testing.T) {
	t.Helper()
	if all := o.stdout + o.stderr; strings.ContainsAny(all, "\x1b\u009b\u202e") || strings.Contains(all, "\nok       forged") || !strings.Contains(all, "forged") {
		t.Errorf("the name is not escaped in: %q", all)
	}
}

func TestVerifyEscapesNames(t *testing.T) {
	db := testdb.New(t, plainTables, strings.ReplaceAll("CREATE TABLE @ (@ int CONSTRAINT @ REFERENCES p);"+triggersOff+"INSERT INTO @ VALUES (9)", "@", hostileName))
	got := run(t, nil, "verify", db.URL())
	got.expectPrintable(t)
	_, query, _ := strings.Cut(got.stdout, "List them: ")
	query, _, _ = strings.Cut(query, "\n")
	if rows := harness.Dial(t, db.URL()).MustQuery(query).Rows(); len(rows) != 1 {
		t.Errorf("%s listed %v", query, rows)
	}
	run(t, nil, "verify", "--json", db.URL()).expectPrintable(t)
	if report := jsonReport[verifyReport](t, "verify", db.URL(), 1); report.Constraints[1].Name != hostileName || report.Server != db.Server.Addr() {
		t.Errorf("got %+v", report)
	}
	harness.Dial(t, db.URL()).MustQuery("BEGIN; LOCK TABLE " + hostileName)
	run(t, []string{"PGOPTIONS=-c lock_timeout=100"}, "verify", db.URL()).expectPrintable(t)
}
