package harness

import (
	"context"
	"fmt"
	"net/url"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"pgsluice/internal/pgtest"
	"pgsluice/internal/pgtest/testdb"
)

// untracked, appended to a superuser's URL, keeps that connection out of pg_stat_statements.
const untracked = "&pg_stat_statements.track=none"

// Checks is the server's own count of the foreign-key searches that ran in a
// database. It leaves out any search that failed to reach its end.
type Checks struct {
	Native  int64 // Postgres's, one per row and key
	Lookups int64 // the proxy's
	// HandBacks counts the times that the proxy gave kept rows to Postgres's own check.
	HandBacks int64
}

// TakeChecks returns the counts since the last call for this database. Call it
// after the setup, too, if that inserts child rows. The server must be testdb's.
func TakeChecks(t testing.TB, db *testdb.DB) (c Checks) {
	t.Helper()
	asAdmin(t, db.Server, func(ctx context.Context, conn *pgx.Conn) error {
		const count = `
			SELECT coalesce(sum(calls) FILTER (WHERE NOT ours AND query ~ '^SELECT (1|\$\d+) FROM .* FOR KEY SHARE OF x|^(DELETE FROM|UPDATE) .* WHERE \$1 OPERATOR'), 0),
			       coalesce(sum(calls) FILTER (WHERE ours), 0), coalesce(sum(calls) FILTER (WHERE query LIKE '%/* pgsluice hand-back */%'), 0)
			FROM pg_stat_statements JOIN pg_database d ON d.oid = dbid, LATERAL (SELECT query LIKE '%/* pgsluice check */%') _(ours)
			WHERE datname = $1`
		if err := conn.QueryRow(ctx, count, db.Name).Scan(&c.Native, &c.Lookups, &c.HandBacks); err != nil {
			return err
		}
		const reset = "SELECT oid, pg_stat_statements_reset(0, oid, 0)::text FROM pg_database WHERE datname = $1"
		var oid uint32
		if err := conn.QueryRow(ctx, reset, db.Name).Scan(&oid, nil); err != nil {
			return err
		}
		probes, err := testdb.TakeKeyProbes(db.Server, oid)
		c.Native += probes
		return err
	})
	return c
}

var admins = struct {
	sync.Mutex
	conns map[*pgtest.Server]*pgx.Conn
}{conns: map[*pgtest.Server]*pgx.Conn{}}

// asAdmin lends out a lasting superuser connection to the "postgres" database.
func asAdmin(t testing.TB, server *pgtest.Server, use func(context.Context, *pgx.Conn) error) {
	t.Helper()
	admins.Lock()
	defer admins.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	conn := admins.conns[server]
	if conn == nil || conn.Ping(ctx) != nil {
		var err error
		if conn, err = pgx.Connect(ctx, server.URL("postgres")+untracked); err != nil {
			t.Fatal(err)
		}
		admins.conns[server] = conn
	}
	if err := use(ctx, conn); err != nil {
		t.Fatal(err)
	}
}

// Role creates a login role on the shared server, unless it exists, with the
// superuser's password. Roles are shared by all databases, so the SQL that
// follows, such as GRANT SET, runs only when the role is new.
func Role(t testing.TB, name string, then ...string) {
	t.Helper()
	server := testdb.Server(t)
	asAdmin(t, server, func(ctx context.Context, conn *pgx.Conn) error {
		var exists bool
		err := conn.QueryRow(ctx, "SELECT EXISTS (SELECT FROM pg_roles WHERE rolname = $1)", name).Scan(&exists)
		if err != nil || exists {
			return err
		}
		create := fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", pgx.Identifier{name}.Sanitize(), server.Password)
		for _, sql := range append([]string{create}, then...) {
			if _, err := conn.Exec(ctx, sql); err != nil {
				return err
			}
		}
		return nil
	})
}

// As returns the URL with another user, one that Role made.
func As(user, superuserURL string) string { return superuserURL + "&user=" + url.QueryEscape(user) }

// StoredRows returns every committed row of every user table, sorted, as
// "table: (row)". Of a column named volatile_*, it shows only whether it is NULL.
func StoredRows(t testing.TB, db *testdb.DB) []string {
	t.Helper()
	c := Dial(t, db.URL()+untracked)
	defer c.Close()
	return storedRows(c)
}

func storedRows(c *Client) []string {
	c.t.Helper()
	sql := c.MustQuery(`
		SELECT string_agg(format('SELECT %L || ROW(%s)::text COLLATE "C" FROM ONLY %s', c.oid::regclass || ': ', (
			SELECT string_agg(quote_ident(attname) || CASE WHEN attname LIKE 'volatile\_%' THEN ' IS NULL' ELSE '' END, ', ' ORDER BY attnum)
			FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped), c.oid::regclass), ' UNION ALL ') || ' ORDER BY 1'
		FROM pg_class c WHERE c.oid >= ` + firstOwnOID + ` AND relkind = 'r' AND relpersistence <> 't'`).Rows()[0]
	if sql == "NULL" {
		return nil
	}
	return c.MustQuery(sql).Rows()
}
