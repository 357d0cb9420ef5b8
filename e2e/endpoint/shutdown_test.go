package endpoint

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

func wantStatus(t *testing.T, proxy *harness.Proxy, path string, want int) {
	t.Helper()
	if got, _ := httpGet(t, proxy.Admin, path); got != want {
		t.Errorf("%s: status %d, want %d", path, got, want)
	}
}

func wantExit(t *testing.T, proxy *harness.Proxy, want int) {
	t.Helper()
	if got := proxy.Wait(t); got != want {
		t.Errorf("exit status %d, want %d", got, want)
	}
}

func wantDrained(t *testing.T, c *harness.Client) {
	t.Helper()
	wantList(t, c.Await(harness.Ready).Errors(), "57P01")
}

func TestDrainLetsOpenWorkFinish(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, schema)
	proxy := harness.StartProxy(t, db.Server.Addr(), "--min-rows", "1", "--drain-timeout", "5m")
	url := db.URLVia(proxy.Addr)
	idle, inTransaction, loading, unsynced := harness.Dial(t, url), harness.Dial(t, url), harness.Dial(t, url), harness.Dial(t, url)
	sleeping := harness.Dial(t, url+"&application_name=drained")
	silent := dialRaw(t, proxy.Addr)
	inTransaction.MustQuery("BEGIN; INSERT INTO c VALUES (1, 1)")
	loading.Run(harness.Send(harness.Q("COPY c FROM STDIN")), harness.Await(harness.CopyIn), harness.Send(harness.CopyData("2\t2\n")...))
	unsynced.Run(harness.Flushed(harness.CommandComplete, harness.Statement("INSERT INTO c VALUES (4, 1)")...))
	sleeping.Send(harness.Q(sleep))
	awaitSleeper(t, db.Server, "drained")
	wantStatus(t, proxy, "/readyz", http.StatusOK)

	proxy.Signal(t, syscall.SIGTERM)
	wantDrained(t, idle)
	wantStatus(t, proxy, "/readyz", http.StatusServiceUnavailable)
	wantStatus(t, proxy, "/healthz", http.StatusOK)
	wantLogin(t, url, "57P03")

	sleeping.Cancel()
	wantList(t, sleeping.Await(harness.Ready).Errors(), "57014")
	wantDrained(t, sleeping)
	inTransaction.MustQuery("INSERT INTO c VALUES (3, 3)")
	wantList(t, inTransaction.MustQuery("COMMIT").Tags(), "COMMIT")
	wantDrained(t, inTransaction)
	wantList(t, unsynced.Run(harness.Synced()).Errors())
	wantDrained(t, unsynced)
	wantList(t, loading.Run(harness.Send(&pgproto3.CopyDone{}), harness.Await(harness.Ready)).Tags(), "COPY 1")
	wantDrained(t, loading)

	wantFatal(t, silent, "57P03", "shutting down")
	wantExit(t, proxy, 0)
	wantList(t, harness.Dial(t, db.URL()).MustQuery("SELECT id FROM c ORDER BY id").Rows(), "1", "2", "3", "4")
}

func TestLoginThatFinishesDuringADrainIsDrained(t *testing.T) {
	t.Parallel()
	proxy := harness.StartProxy(t, secureServer(t).Addr(), "--drain-timeout", "5m")
	conn := dialRaw(t, proxy.Addr)
	write(t, conn, startup(t, 3<<16, "by_password"))
	must(pgproto3.NewFrontend(conn, conn).Receive())(t)
	proxy.Signal(t, syscall.SIGTERM)
	proxy.AwaitLog(t, "draining")
	write(t, conn, harness.Encode(t, &pgproto3.PasswordMessage{Password: password}))
	wantFatal(t, conn, "57P01", "shutting down")
	wantExit(t, proxy, 0)
}

func TestDrainIsCutShort(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, schema)
	direct := harness.Dial(t, db.URL())
	for _, c := range []struct {
		timeout, log string
		second       bool
		exit         int
	}{
		{timeout: "200ms", log: "the drain timed out"},
		{timeout: "5m", log: "second signal", second: true, exit: 1},
	} {
		proxy := harness.StartProxy(t, db.Server.Addr(), "--min-rows", "1", "--drain-timeout", c.timeout)
		loading, deaf := harness.Dial(t, db.URLVia(proxy.Addr)), harness.Dial(t, db.URLVia(proxy.Addr))
		loading.Run(harness.Send(harness.Q("COPY c FROM STDIN")), harness.Await(harness.CopyIn), harness.Send(harness.CopyData("1\t9\n")...))
		deaf.Run(harness.Send(harness.Q("SELECT repeat('x', 1000), generate_series(1, 100000000)")), harness.Await(harness.DataRow))
		proxy.Signal(t, syscall.SIGINT)
		proxy.AwaitLog(t, "draining")
		if c.second {
			proxy.Signal(t, syscall.SIGTERM)
		}
		wantExit(t, proxy, c.exit)
		wantText(t, proxy.Log(), c.log)
		backends := fmt.Sprintf("SELECT FROM pg_stat_activity WHERE pid IN (%d, %d)", loading.PID, deaf.PID)
		harness.Eventually(t, "the backends to end", func() bool { return len(direct.MustQuery(backends).Rows()) == 0 })
		wantList(t, direct.MustQuery("TABLE c").Rows())
	}
}

func TestDrainDelayFailsReadinessFirst(t *testing.T) {
	t.Parallel()
	server := testdb.Server(t)
	proxy := harness.StartProxy(t, server.Addr(), "--drain-delay", "5m")
	proxy.Signal(t, syscall.SIGTERM)
	harness.Eventually(t, "/readyz to fail", func() bool {
		status, _ := httpGet(t, proxy.Admin, "/readyz")
		return status == http.StatusServiceUnavailable
	})
	harness.Dial(t, server.URLVia(proxy.Addr, "postgres")).MustQuery("SELECT 1")
}
