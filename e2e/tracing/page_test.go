package tracing

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/e2e/harness"
)

func TestPageFollowsTheProxy(t *testing.T) {
	const markup = "<img src=x id=injected>"
	r := newRig(t, harness.ProxyOptions{})
	r.db.Exec(t, fmt.Sprintf(`CREATE TABLE %q (id int CONSTRAINT %[1]q REFERENCES customers)`, markup))
	b := openPage(r)
	console := chromedp.Console(b.ctx)
	b.shows("main", "No accelerated loads yet", "No load has been declined", "No statements yet", "No transaction is open",
		"No client is connected", "--monitor", "pgsluice is a proxy for PostgreSQL", "some transaction open")
	b.click("#terms summary")
	b.shows("#terms", "Accelerated", "guard", "hand back", "Round trip", "p99.9")
	b.look("empty", 1280, "light")

	c := r.dial()
	c.Send(harness.Q(copyOrders))
	c.Await(harness.CopyIn)
	c.Send(harness.CopyData(orderRows(1500))...)
	b.shows("#loads .running", "orders", "1,500 rows so far")
	c.Send(&pgproto3.CopyDone{})
	c.Await(harness.Ready)
	c.Run(harness.Copy(fmt.Sprintf("COPY %q FROM STDIN", markup), "1\n2\n"), harness.Copy("COPY audited FROM STDIN", "1\ta\n2\tb\n"),
		harness.Query("TABLE products", "TABLE products", "TABLE products", "BEGIN", fmt.Sprintf("TABLE %q", markup)))
	b.shows("#loads", "accelerated", "37 distinct keys", "round trips", "check orders_product_fkey", "30 keys", markup)
	b.shows("#declined", "audited", "user_trigger", "Fix")
	b.shows("#account", "1,504", "an estimate", "public.orders", "3,000", "user_trigger")
	b.shows("#transactions", "idle in transaction", markup)
	b.shows("#statements", markup)
	b.shows("#timeline", "p99.9", "Slowest")
	b.shows("#statements td.sides", "server ")
	b.expect(`!document.querySelector("main [title], main title")`) // nothing is only for a hovering mouse
	if evaluate[bool](b, `document.getElementById("injected") !== null`) {
		t.Error("a name became markup")
	}

	b.click("#sort-calls")
	b.shows("#statements tbody:first-of-type", "products")
	b.click("#sort-calls")
	b.shows("#statements tbody:last-of-type", "products")
	b.do(chromedp.SendKeys(chromedp.CSS("#filter"), "audited"))
	b.shows("#statements tbody:only-of-type", "audited")
	b.shows("#account tbody tr:only-child", "audited")
	b.shows("#declined", "audited")
	for _, section := range []string{"#loads", "#transactions", "#connections"} {
		b.shows(section, "matches the filter")
	}

	b.click("#statements .details")
	b.shows("#statements .opened", r.db.Server.User, "tracing")
	b.filter("")
	c.MustQuery("SET application_name = renamed")
	b.shows("#connections", "renamed", fmt.Sprint("pid ", c.PID))
	b.shows("#applications", "renamed", "tracing")
	b.look("laptop", 1024, "light")
	b.expect(`document.querySelector("#statements .sql").getBoundingClientRect().width >= 280`)

	const background = "getComputedStyle(document.body).backgroundColor"
	b.look("light", 1280, "light")
	light := evaluate[string](b, background)
	b.look("narrow-dark", 360, "dark")
	if evaluate[string](b, background) == light {
		t.Error("the dark page has the light background")
	}

	b.expectReadableChart()

	b.run(`console.log("end")`)
	for message, err := range console {
		if err != nil || message.Text == "end" {
			break
		}
		t.Errorf("the browser's console says: %v", message)
	}

	r.Kill()
	b.shows("#status", "Disconnected")
	b.shows("#offline:not([hidden])", "does not answer")
	b.shows("#loads", "orders")
	b.look("disconnected", 800, "light")
	b.expect(`getComputedStyle(document.querySelector("main")).opacity === "1"`) // or its text would be too faint to read
}

// expectReadableChart draws what the demo leaves, a few lone seconds with very different times, without waiting for them.
func (b *browser) expectReadableChart() {
	b.t.Helper()
	b.run(`import("./page/timeline.js").then(({drawTimeline}) => {
		const times = {3: 0.04, 120: 104000, 125: 2500};
		drawTimeline(Array.from({length: 200}, (_, i) => ({
			time: new Date(1000 * i).toISOString(), calls: times[i] ? 1 : 0, p50_ms: times[i], p99_ms: times[i], p999_ms: times[i],
		})));
		const frame = document.querySelector("#timeline svg").getBoundingClientRect();
		const labels = [...document.querySelectorAll("#timeline text")].map((text) => text.getBoundingClientRect());
		const overlap = (a, b) => a !== b && a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
		window.chart = {
			labels: labels.length,
			clipped: labels.some((l) => l.left < frame.left || l.right > frame.right || l.top < frame.top || l.bottom > frame.bottom),
			crowded: labels.some((a) => labels.some((b) => overlap(a, b))),
			dots: document.querySelector("#timeline .dots").getAttribute("d").split("M").length - 1,
			readout: document.querySelector(".readout").innerText,
		};
	})`)
	b.until("window.chart")
	for _, condition := range []string{"chart.labels >= 5", "!chart.clipped", "!chart.crowded", "chart.dots === 3", `chart.readout.includes("1 min 44 s")`} {
		b.expect(condition)
	}
}

func TestPageKeepsWhatTheReaderIsDoing(t *testing.T) {
	const (
		first    = "#statements tbody:first-of-type"
		selected = "getSelection().toString().trim()"
	)
	r := newRig(t, harness.ProxyOptions{})
	c := r.dial()
	c.Run(harness.Query("SELECT "+sleep, "TABLE products", "TABLE products", "TABLE customers", "BEGIN"))
	b := openPage(r)

	t.Log("a selection neither stops a sort nor is lost in it")
	b.filter("pg_sleep")
	b.selectText(first + " .sql")
	b.filter("")
	for _, place := range []string{"#statements tbody:last-of-type", first} {
		b.click("#sort-statement")
		b.shows(place, "table products")
		b.expect(selected + ` === "select pg_sleep(?)"`)
	}

	t.Log("a selected row goes with its transaction")
	b.selectText("#transactions .origin")
	b.expect(fmt.Sprintf(`%s.endsWith("pid %d")`, selected, c.PID))
	c.MustQuery("COMMIT")
	b.shows("#transactions", "No transaction is open")

	t.Log("a click lasts across a refresh that would move its target")
	x, y := b.find("#sort-calls").middle()
	b.mouse(input.DispatchMouseEventTypeMousePressed, x, y)
	c.Run(harness.Copy(copyOrders, orderRows(50)))
	b.awaitRefresh()
	b.mouse(input.DispatchMouseEventTypeMouseReleased, x, y)
	b.shows("#statements [aria-sort=descending]", "Calls")
	b.shows("#loads", "committed")
	b.awaitRefresh()

	t.Log("so does a drag, and its selection follows the row")
	text := b.find(first + " .sql")
	_, y = text.middle()
	b.mouse(input.DispatchMouseEventTypeMousePressed, text.Left+1, y)
	b.mouse(input.DispatchMouseEventTypeMouseMoved, text.Left+30, y)
	c.Run(harness.Query("TABLE customers", "TABLE customers", "TABLE customers"))
	b.awaitRefresh()
	b.mouse(input.DispatchMouseEventTypeMouseMoved, text.Right-1, y)
	b.mouse(input.DispatchMouseEventTypeMouseReleased, text.Right-1, y)
	b.shows(first, "table customers")
	b.expect(selected + ` === "table products"`)

	t.Log("the focus stays on its row, even when that drops out of the first few")
	b.run(`getSelection().empty(); document.getElementById("sort-total_ms").focus()`)
	b.do(chromedp.KeyEvent(kb.Tab))
	for i := range 5 * 13 {
		c.MustQuery(fmt.Sprintf("SELECT 1 AS name_%d", i%13))
	}
	c.MustQuery("SELECT 1 AS name_12") // among equal calls its place would depend on its time
	b.shows("#statements", "name_12", "Show all")
	b.expect(`document.activeElement.closest("tbody").innerText.includes("table customers")`)

	t.Log("the page stays where it was scrolled to, while an opened row changes places")
	b.click("#statements .more")
	b.click("#statements tbody:nth-of-type(12) .details")
	b.run(`{
		const row = document.querySelector("#statements .opened").parentElement;
		scrollTo(0, scrollY + row.getBoundingClientRect().top - 20);
		[window.was, window.rising] = [statements.getBoundingClientRect().top, row.querySelector(".sql").innerText];
	}`)
	rising := evaluate[string](b, "rising")
	for range 10 {
		c.MustQuery(strings.Replace(rising, "?", "1", 1))
	}
	b.shows(first, rising)
	b.awaitRefresh()
	b.expect("Math.abs(statements.getBoundingClientRect().top - was) < 1")

	t.Log("filters")
	c.MustQuery("SELECT * FROM orders WHERE note = 'it''s' AND product IN (1, 2, 3)")
	for filter, want := range map[string]string{
		"pg_sleep(0.5)": "pg_sleep", "table products ": "table products", "SELECT  pg_sleep( $1 );": "pg_sleep", "name_12": "name_12",
		"note='x' and product in (7,8)": "from orders",
	} {
		b.filter(filter)
		b.shows("#statements tbody:only-of-type", want)
	}
	b.filter("987654")
	b.shows("#statements", "No statement matches")

	t.Log("a long statement opens by keyboard and by touch")
	c.Run(harness.Query("BEGIN", "SELECT "+strings.Repeat("id AS some_column, ", 37)+"id AS the_end FROM products"))
	b.filter("some_column")
	b.shows("#statements", "Show the whole text")
	b.lacks("#statements", "the_end")
	b.run(`document.getElementById("sort-total_ms").focus()`)
	b.do(chromedp.KeyEvent(kb.Tab), chromedp.KeyEvent(kb.Enter))
	b.shows("#statements", "the_end from products")
	b.look("phone", 390, "light")
	b.do(chromedp.EmulateViewport(390, 800, chromedp.EmulateTouch))
	b.do(chromedp.TapXY(b.find("#transactions .whole").middle()))
	b.shows("#transactions", "the_end from products")

	t.Log("on a phone every figure is on screen, and the page goes on after a touch")
	b.shows("#transactions tbody tr", fmt.Sprint("pid ", c.PID))
	b.expect(`[...document.querySelectorAll("td")].every((cell) => {
		const {left, right, width} = cell.getBoundingClientRect();
		return left >= 0 && right <= 390 && width > 0;
	})`)
	c.MustQuery("COMMIT")
	b.shows("#transactions", "No transaction is open")
}

func TestPageTellsTheTruthAboutLoads(t *testing.T) {
	const newest = "#loads article"
	r := newMonitoredRig(t)
	b, c, holder := openPage(r), r.dial(), r.dialAs("migration")
	blocker := fmt.Sprint("pid ", holder.PID)

	t.Log("a locked parent table shows under its key's check")
	holder.Run(harness.Query("BEGIN", "LOCK products"))
	c.Send(harness.Q("INSERT INTO orders SELECT i, i FROM generate_series(1, 50) i"))
	b.shows(newest, "blocked by "+blocker)
	b.shows(newest+" .phase:last-child", "check orders_product_fkey", "blocked")
	b.shows("#locks", "insert into orders", "a table", blocker, "migration", "idle in transaction", "lock products")
	b.shows("#tiles", "1 blocked")
	b.look("blocked", 1280, "light")
	b.look("blocked-phone", 390, "light")
	holder.MustQuery("COMMIT")
	c.Await(harness.Ready)
	b.shows(newest, "committed", "Lock:relation", blocker)
	b.shows("#locks", "No statement is waiting")
	b.shows("#statements", "lock ")

	t.Log("a load that fails, or is rolled back, is not stored")
	c.Run(harness.Copy(copyOrders, orderRows(10)+"999\t1\torphan\n"))
	b.shows(newest, "failed: not stored", "foreign key violation (23503)")
	b.lacks(newest, "rows", "commit", "accelerated")
	c.Run(harness.Query("BEGIN"), harness.Copy(copyOrders, orderRows(20)))
	b.shows(newest, "not committed yet")
	c.MustQuery("ROLLBACK")
	b.shows(newest, "rolled back: not stored", "20 rows undone")
	b.lacks(newest, "rows/s", "commit")
	c.Run(harness.Copy("COPY audited FROM STDIN", "1\ta\nx\tb\n"))
	b.shows("#declined", "failed: not stored", "invalid text representation (22P02)", "0 rows")

	t.Log("a key that fails at COMMIT is an error")
	r.db.Exec(t, "ALTER TABLE orders ALTER CONSTRAINT orders_customer_fkey INITIALLY DEFERRED")
	c.Run(harness.Query("BEGIN"), harness.Copy(copyOrders, orderRows(10)+"999\t1\torphan\n"), harness.Query("COMMIT"))
	b.shows(newest, "rolled back: not stored", "foreign key violation")
	b.shows("#account", "31 rows rolled back", "foreign key violation")

	t.Log("a purge shows the rows that each table has lost")
	r.db.Exec(t, `CREATE TABLE tenants AS SELECT generate_series(1, 9) id; ALTER TABLE tenants ADD PRIMARY KEY (id);
		CREATE TABLE seats (tenant int REFERENCES tenants ON DELETE CASCADE); INSERT INTO seats SELECT id FROM tenants, generate_series(1, 7); ANALYZE tenants, seats`)
	c.MustQuery("DELETE FROM tenants")
	b.shows(newest, "delete", "9 rows", "63 deleted from public.seats")
	b.lacks(newest, "insert")
	b.shows("#account", "public.seats\n0\n63", "public.tenants\n0\n9")

	t.Log("a new decline is in sight, behind any number of longer ones")
	for i := range 6 {
		c.MustQuery(fmt.Sprintf("CREATE TABLE slow%d AS SELECT 1 n", i))
		c.MustQuery(fmt.Sprintf("INSERT INTO slow%d SELECT i FROM generate_series(1, 50) i, pg_sleep(%d / 20.0) RETURNING ctid", i, min(5-i, 1)))
	}
	b.shows("#declined", "slow5", "Show all")

	t.Log("a queue for a lock is followed to its head")
	reader := r.dialAs("report")
	reader.Run(harness.Query("BEGIN", "TABLE orders"))
	holder.Send(harness.Q("ALTER TABLE orders ALTER note SET DEFAULT ''"))
	r.awaitWait(holder, "Lock")
	c.Send(harness.Q("INSERT INTO orders VALUES (1, 1)" + strings.Repeat(", (2, 2)", 49)))
	b.shows(newest, fmt.Sprint("blocked by pid ", reader.PID))
	b.shows("#locks", "waits too", "head of the queue", "table orders")
	b.look("queue", 1024, "light")
	reader.MustQuery("COMMIT")
	holder.Await(harness.Ready)
	c.Await(harness.Ready)

	t.Log("where no progress is known the page says so, and never gives a rate")
	holder.MustQuery("SELECT pg_advisory_lock(1)")
	c.Send(harness.Q("INSERT INTO orders SELECT i, i FROM generate_series(1, 50) i, pg_advisory_xact_lock(1)"))
	b.shows(newest, "no progress is known")
	b.lacks(newest, "rows/s")
	holder.MustQuery("SELECT pg_advisory_unlock(1)")
	c.Await(harness.Ready)
	c.Send(harness.Q("COPY audited FROM STDIN"))
	c.Await(harness.CopyIn)
	b.shows(newest, "declined: user_trigger", "no progress is known")
	if len(holder.MustQuery("SELECT 1 FROM pg_views WHERE viewname = 'pg_stat_progress_copy'").Rows()) == 1 {
		c.Send(harness.CopyData(strings.Repeat("1\ta\n", 300))...)
		b.shows(newest, "300 rows so far")
	}
	b.lacks(newest, "rows/s")
	b.look("loads", 1280, "light")
}

func TestForeignHostIsRefused(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{})
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+r.Admin+"/api/statements", nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Host = "site.example"
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusForbidden {
		t.Errorf("status %s", response.Status)
	}
}

func TestPageSaysItsModeAndFollowsItsToken(t *testing.T) {
	r := newRig(t, harness.ProxyOptions{Flags: []string{"--mode", "off"}, Env: []string{"PGSLUICE_ADMIN_TOKEN=sesame"}})
	r.dial().MustQuery("TABLE products")
	b := openPageAt(r, "http://token:sesame@"+r.Admin+"/")
	b.shows("#statements", "products")
	b.shows("#mode", "--mode off")

	r.Kill()
	b.shows("#offline", "does not answer")
	harness.StartProxyWith(t, harness.ProxyOptions{Upstream: r.db.Server.Addr(), Admin: r.Admin, Env: []string{"PGSLUICE_ADMIN_TOKEN=changed"}})
	b.shows("#offline", "refuses this page's token")
	b.look("token", 1024, "dark")
}
