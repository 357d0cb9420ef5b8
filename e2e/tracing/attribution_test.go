package tracing

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/e2e/harness"
	"pgsluice/internal/telemetry"
)

func slowCopy(sql, rows string) func(*rig, *harness.Client) {
	return func(_ *rig, c *harness.Client) {
		c.Send(harness.Q(sql))
		c.Await(harness.CopyIn)
		time.Sleep(5 * delay) // the proxy may be slow to start waiting
		c.Send(append(harness.CopyData(rows), &pgproto3.CopyDone{})...)
		c.Await(harness.Ready)
	}
}

func slowBind(table string) func(*rig, *harness.Client) {
	return func(r *rig, c *harness.Client) {
		c.Run(harness.Synced(harness.Parse("s", "INSERT INTO "+table+" (customer) SELECT unnest($1::int[])")))
		// The answer to the query shows that the proxy has read the start of the Bind.
		all := harness.Encode(r.t, harness.Q("SELECT 1"), harness.Bind("s", "{1"+strings.Repeat(",2", 20_000)+"}"), harness.Execute(), &pgproto3.Sync{})
		c.SendBytes(all[:1000])
		c.Await(harness.Ready)
		time.Sleep(delay)
		c.SendBytes(all[1000:])
		c.Await(harness.Ready)
		r.loads(func(l telemetry.Loads) bool {
			return len(l.Recent) == 1 && table == "orders" || len(l.Declined) == 1 && table == "audited"
		})
	}
}

func TestKnownDelaysAreAttributedToTheirSide(t *testing.T) {
	for _, c := range []struct {
		name, word            string
		client, server, proxy float64
		run                   func(*rig, *harness.Client)
	}{
		{name: "simple query sleeps", word: "pg_sleep", server: delayMS, run: func(_ *rig, c *harness.Client) {
			c.MustQuery("SELECT " + sleep)
		}},
		{name: "client pauses after Parse and server sleeps", word: "pg_sleep", client: delayMS, server: delayMS, run: func(_ *rig, c *harness.Client) {
			c.Run(harness.Flushed(harness.ParseComplete, harness.Parse("s", "SELECT "+sleep)))
			time.Sleep(delay)
			c.Run(harness.Synced(harness.Bind("s"), harness.Execute()))
		}},
		{name: "message arrives in two parts", word: "pg_sleep", client: delayMS, server: delayMS, run: func(r *rig, c *harness.Client) {
			// The answer to the first query shows that the proxy has read the start of the second.
			both := harness.Encode(r.t, harness.Q("SELECT 1"), harness.Q("SELECT "+sleep))
			c.SendBytes(both[:len(both)-5])
			c.Await(harness.Ready)
			time.Sleep(delay)
			c.SendBytes(both[len(both)-5:])
			c.Await(harness.Ready)
		}},
		{name: "a load's Bind arrives in two parts", word: "insert", client: delayMS, run: slowBind("orders")},
		{name: "a declined load's Bind does", word: "insert", client: delayMS, run: slowBind("audited")},
		{name: "client is slow to read", word: "repeat", client: delayMS, run: func(r *rig, c *harness.Client) {
			c.Send(harness.Q("SELECT repeat('x', 100000) FROM generate_series(1, 300)"))
			r.awaitWait(c, "ClientWrite")
			time.Sleep(5 * delay) // the sockets' buffers may still have to fill
			if _, err := io.CopyN(io.Discard, c.Conn, 300*100_000); err != nil {
				r.t.Fatal(err)
			}
		}},
		{name: "client pauses in a declined COPY", word: "copy", client: delayMS, run: slowCopy("COPY audited FROM STDIN", "1\ta\n2\tb\n")},
		{name: "client pauses in an accelerated COPY", word: "copy", client: delayMS, run: slowCopy(copyOrders, orderRows(50))},
		{name: "server sleeps in a load", word: "insert", server: delayMS, run: func(_ *rig, c *harness.Client) {
			c.MustQuery("INSERT INTO orders SELECT i, i FROM generate_series(1, 50) i, " + sleep)
		}},
		{name: "preparing waits for a lock", word: "products", server: delayMS, run: func(r *rig, c *harness.Client) {
			holder := r.dialDirect()
			holder.MustQuery("BEGIN; LOCK products")
			c.Send(harness.Parse("s", "TABLE products"), &pgproto3.Sync{})
			r.awaitWait(c, "Lock")
			time.Sleep(delay)
			holder.MustQuery("COMMIT")
			c.Await(harness.Ready)
			c.Run(harness.Synced(harness.Bind("s"), harness.Execute()))
		}},
		{name: "proxy reads half a million tokens", word: "not parsed", proxy: 0.5, run: func(_ *rig, c *harness.Client) {
			c.Query("SELECT WHERE WHERE " + strings.Repeat("a b ", 250_000)) // the server stops at the third
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, harness.ProxyOptions{})
			client := r.dial()
			start := time.Now()
			c.run(r, client)
			var got telemetry.Statement
			await(r, "/api/statements", func(all []telemetry.Statement) bool {
				i := slices.IndexFunc(all, func(s telemetry.Statement) bool { return strings.Contains(strings.ToLower(s.Statement), c.word) })
				if i >= 0 {
					got = all[i]
				}
				return i >= 0
			})
			atLeast(t, "client_ms", got.ClientMS, c.client)
			atLeast(t, "server_ms", got.ServerMS, c.server)
			atLeast(t, "proxy_ms", got.ProxyMS, c.proxy)
			atLeast(t, "the test's own time, against total_ms,", millisecondsSince(start), got.TotalMS)
		})
	}
}

func TestTimeBetweenStatementsIsNobodys(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{})
	c := r.dial()
	c.Run(harness.Query("BEGIN"), harness.Synced(harness.Parse("s", "SELECT FROM products")))
	prepared := time.Now()
	time.Sleep(5 * delay)
	paused := millisecondsSince(prepared)
	c.Run(harness.Synced(harness.Bind("s"), harness.Execute()))
	got := r.statement("products", 1)
	age := r.transactions(func(open telemetry.Transactions) bool { return open.Open == 1 }).OldestMS
	atLeast(t, "the transaction's age less the pause, against total_ms,", age-paused, got.TotalMS)
}

func TestEveryPipelinedStatementIsCountedOnce(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{})
	start := time.Now()
	c := r.dial()
	messages := []harness.Message{harness.Parse("few", "SELECT id FROM customers WHERE id <= $1")}
	for range 200 {
		messages = append(messages, harness.Bind("few", 3), harness.Execute())
		messages = append(messages, harness.Statement("UPDATE products SET id = id WHERE id = $1", 1)...)
	}
	messages = slices.Concat(messages, harness.Statement("SELECT "+sleep),
		harness.Statement("SELECT 1 / 0 AS fails"), harness.Statement("SELECT 1 AS skipped"))
	c.Run(harness.Synced(messages...))

	if few, updates := r.statement("customers", 200), r.statement("products", 200); few.Rows != 600 || updates.Rows != 200 {
		t.Errorf("rows: %d and %d", few.Rows, updates.Rows)
	}
	if failed := r.statement("fails", 1); failed.Errors != 1 {
		t.Errorf("%+v", failed)
	}
	total := r.summary(402)
	atLeast(t, "server_ms", total.ServerMS, delayMS*0.99) // even shares are rounded down
	atLeast(t, "the test's own time, against total_ms,", millisecondsSince(start), total.TotalMS)
	if strings.Contains(r.get("/api/statements"), "skipped") {
		t.Error("a statement that the server skipped was counted")
	}
	await(r, "/api/timeline", func(points []telemetry.Point) bool {
		var calls uint64
		for _, p := range points {
			calls += p.Calls
		}
		return calls == total.Calls
	})
}

func TestFailureOfTheImplicitCommitIsTheStatements(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{})
	r.db.Exec(t, "CREATE TABLE deferred (id int UNIQUE DEFERRABLE INITIALLY DEFERRED); INSERT INTO deferred VALUES (1)")
	if codes := r.dial().Run(harness.Extended("INSERT INTO deferred VALUES (1)")).Errors(); len(codes) != 1 {
		t.Fatalf("errors: %v", codes)
	}
	if got := r.statement("deferred", 1); got.Errors != 1 {
		t.Errorf("%+v", got)
	}
}

func TestSlowStatementIsLogged(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{Flags: []string{"--slow-statement", "100ms"}})
	c := r.dial()
	c.MustQuery("SELECT " + sleep)
	r.AwaitLog(t, "pg_sleep")
	var line struct {
		Statement, Database, Application string
		PID                              uint32
		Rows                             int
		ServerMS                         float64 `json:"server_ms"`
	}
	for text := range strings.Lines(r.Log()) {
		if strings.Contains(text, "slow statement") && json.Unmarshal([]byte(text), &line) != nil {
			t.Fatalf("not JSON: %s", text)
		}
	}
	if line.Statement != r.statement("pg_sleep", 1).Statement || line.Database != r.db.Name || line.Application != "tracing" || line.PID != c.PID || line.Rows != 1 {
		t.Errorf("%+v", line)
	}
	atLeast(t, "server_ms", line.ServerMS, delayMS)
}

func TestNoTracingKeepsOnlyLoads(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{Flags: []string{"--no-tracing"}})
	r.dial().Run(harness.Query("BEGIN"), harness.Copy(copyOrders, orderRows(50)))
	r.loads(func(l telemetry.Loads) bool { return len(l.Recent) == 1 })
	r.transactions(func(open telemetry.Transactions) bool { return open.Open == 0 })
	await(r, "/api/summary", func(s telemetry.Summary) bool { return s.Calls == 0 && !s.StatementTracing })
}
