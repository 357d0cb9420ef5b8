// Package tracing tests what the real binary reports about real traffic.
//
// Times are checked against lower bounds that the test enforces by waiting,
// and against the test's own clock, so a busy machine cannot fail them.
package tracing

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
	"pgsluice/internal/telemetry"
)

const (
	delay   = 200 * time.Millisecond
	delayMS = float64(delay / time.Millisecond)
	sleep   = "pg_sleep(0.2)"
)

const shop = `
	CREATE TABLE customers (id int PRIMARY KEY);
	CREATE TABLE products (id int PRIMARY KEY);
	INSERT INTO customers SELECT generate_series(1, 100);
	INSERT INTO products SELECT generate_series(1, 100);
	CREATE TABLE orders (customer int REFERENCES customers, product int REFERENCES products, note text);
	CREATE TABLE audited (customer int REFERENCES customers, note text);
	CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
	CREATE TRIGGER audit BEFORE INSERT ON audited FOR EACH ROW EXECUTE FUNCTION audit();`

const copyOrders = "COPY orders FROM STDIN"

// orderRows refer to 7 customers and 30 products.
func orderRows(n int) string {
	var rows strings.Builder
	for i := range n {
		fmt.Fprintf(&rows, "%d\t%d\tnote\n", 1+i%7, 1+i%30)
	}
	return rows.String()
}

// rig is a proxy of the test's own, so that its totals are the test's alone.
type rig struct {
	*harness.Proxy
	t  *testing.T
	db *testdb.DB
}

func newRig(t *testing.T, o harness.ProxyOptions) *rig {
	t.Helper()
	t.Parallel()
	o.Flags = append(o.Flags, "--min-rows", "2")
	return rigWith(t, o)
}

func rigWith(t *testing.T, o harness.ProxyOptions) *rig {
	t.Helper()
	db := testdb.New(t, shop)
	o.Upstream = db.Server.Addr()
	return &rig{Proxy: harness.StartProxyWith(t, o), t: t, db: db}
}

func newMonitoredRig(t *testing.T, flags ...string) *rig {
	t.Helper()
	return newRig(t, harness.ProxyOptions{Flags: flags, Env: []string{"PGSLUICE_MONITOR=" + testdb.Server(t).URL("postgres")}})
}

func (r *rig) dial() *harness.Client { return r.dialAs("tracing") }

func (r *rig) dialAs(application string) *harness.Client {
	return harness.Dial(r.t, r.db.URLVia(r.Addr)+"&application_name="+application)
}

func (r *rig) dialDirect() *harness.Client { return harness.Dial(r.t, r.db.URL()) }

func (r *rig) get(path string) string {
	r.t.Helper()
	response, err := http.Get("http://" + r.Admin + path)
	if err != nil {
		r.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		r.t.Fatalf("GET %s: %s, %v", path, response.Status, err)
	}
	return string(body)
}

// await polls an API until its answer is accepted.
func await[T any](r *rig, path string, accept func(T) bool) T {
	r.t.Helper()
	for deadline := time.Now().Add(harness.Patience); ; time.Sleep(10 * time.Millisecond) {
		var answer T
		body := r.get(path)
		if err := json.Unmarshal([]byte(body), &answer); err != nil {
			r.t.Fatal(err)
		}
		if accept(answer) {
			return answer
		}
		if time.Now().After(deadline) {
			r.t.Fatalf("%s never gave the awaited answer; the last was %s", path, body)
		}
	}
}

// statement waits until a group whose text holds word has that many calls.
func (r *rig) statement(word string, calls uint64) telemetry.Statement {
	r.t.Helper()
	wanted := func(s telemetry.Statement) bool {
		return strings.Contains(strings.ToLower(s.Statement), word) && s.Calls == calls
	}
	all := await(r, "/api/statements", func(all []telemetry.Statement) bool { return slices.ContainsFunc(all, wanted) })
	return all[slices.IndexFunc(all, wanted)]
}

// summary waits until the proxy has counted that many statements. A slow login
// makes the driver send an empty one of its own, which is left out.
func (r *rig) summary(calls uint64) telemetry.Summary {
	r.t.Helper()
	return await(r, "/api/summary", func(total telemetry.Summary) bool {
		for _, s := range await(r, "/api/statements", func([]telemetry.Statement) bool { return true }) {
			if s.Statement == "" {
				total.Calls -= s.Calls
			}
		}
		return total.Calls == calls
	})
}

func (r *rig) loads(accept func(telemetry.Loads) bool) telemetry.Loads {
	r.t.Helper()
	return await(r, "/api/loads", accept)
}

func (r *rig) transactions(accept func(telemetry.Transactions) bool) telemetry.Transactions {
	r.t.Helper()
	return await(r, "/api/transactions", accept)
}

// awaitWait returns once the server says that c's backend waits for this event or type of event.
func (r *rig) awaitWait(c *harness.Client, event string) {
	r.t.Helper()
	direct := r.dialDirect()
	defer direct.Close()
	sql := fmt.Sprintf("SELECT 1 FROM pg_stat_activity WHERE pid = %d AND '%s' IN (wait_event, wait_event_type)", c.PID, event)
	harness.Eventually(r.t, "a wait for "+event, func() bool { return len(direct.MustQuery(sql).Rows()) == 1 })
}

func atLeast(t *testing.T, what string, got, least float64) {
	t.Helper()
	if got < least {
		t.Errorf("%s is %v, want at least %v", what, got, least)
	}
}

func millisecondsSince(start time.Time) float64 { return time.Since(start).Seconds() * 1000 }
