package endpoint

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/errgroup"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

// startTagSplitter relays to a server, and pauses inside each CommandComplete, as the end of the server's buffer can.
func startTagSplitter(t *testing.T, upstream string) string {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	t.Cleanup(func() { _ = listener.Close() })
	relay := func(pooler net.Conn) {
		defer pooler.Close()
		server, err := net.Dial("tcp", upstream)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(server, pooler)
			_ = server.Close()
		}()
		for buffer := make([]byte, 1<<16); err == nil; {
			var n int
			n, err = server.Read(buffer)
			for i, part := range bytes.SplitAfter(buffer[:n], []byte("C\x00\x00\x00")) {
				if i > 0 && len(part) > 0 {
					_, _ = pooler.Write(part[:1]) // the end of the header
					part = part[1:]
					time.Sleep(2 * time.Millisecond)
				}
				_, _ = pooler.Write(part)
			}
		}
	}
	go func() {
		for pooler, err := listener.Accept(); err == nil; pooler, err = listener.Accept() {
			go relay(pooler)
		}
	}()
	return listener.Addr().String()
}

func valuesOf(rows int) string {
	return "INSERT INTO c VALUES (1, 1)" + strings.Repeat(", (1, 2)", rows-1)
}

// PgBouncer answers some Parses and Closes itself, as soon as it has the header of the reply before.
func TestPgBouncerNeverAnswersInsideAReply(t *testing.T) {
	t.Parallel()
	db := testdb.New(t, schema)
	proxy := harness.StartProxy(t, startPgBouncer(t, db, startTagSplitter(t, db.Server.Addr()), "transaction", 1), "--min-rows", "300")
	c := harness.Dial(t, db.URLVia(proxy.Addr))
	const rows = 651
	pipeline := slices.Repeat(harness.Statement("INSERT INTO c VALUES ($1, $2)", 1, 2), rows)
	clientsClose := append(harness.Statement(valuesOf(rows)), &pgproto3.Close{ObjectType: 'S', Name: "s"})
	for range 2 { // The second time, PgBouncer knows every text.
		replies := c.Run(harness.Extended(valuesOf(rows)), harness.Query(valuesOf(rows)), harness.Synced(pipeline...),
			harness.Synced(clientsClose...), harness.Copy("COPY c FROM STDIN", strings.Repeat("1\t2\n", rows)))
		wantList(t, replies.Errors())
	}
	if checks := harness.TakeChecks(t, db); checks.Native != 0 || checks.Lookups == 0 {
		t.Errorf("not all accelerated: %+v\n%+v", checks, proxy.VerdictsIn(t, db.Name, 0))
	}
	wantList(t, c.MustQuery("SELECT count(*) FROM c").Rows(), fmt.Sprint(2*5*rows))
}

func TestPgBouncerServesManyLoadersAtOnce(t *testing.T) {
	t.Parallel()
	const clients, rounds = 8, 10
	sizes := []int{651, 1501} // the hidden results of these end near the end of the server's buffer
	db := testdb.New(t, schema)
	proxy := harness.StartProxy(t, startPgBouncer(t, db, db.Server.Addr(), "transaction", clients/2), "--min-rows", "300")
	var loaders errgroup.Group
	for range clients {
		conn := must(pgconn.Connect(patient(t), db.URLVia(proxy.Addr)))(t)
		defer conn.Close(patient(t))
		loaders.Go(func() error {
			for _, rows := range slices.Repeat(sizes, rounds) {
				if err := conn.ExecParams(patient(t), valuesOf(rows), nil, nil, nil, nil).Read().Err; err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := loaders.Wait(); err != nil {
		t.Fatal(err)
	}
	if checks := harness.TakeChecks(t, db); checks.Native != 0 || checks.Lookups == 0 {
		t.Errorf("not all accelerated: %+v", checks)
	}
	wantList(t, harness.Dial(t, db.URL()).MustQuery("SELECT count(*) FROM c").Rows(), fmt.Sprint(clients*rounds*(sizes[0]+sizes[1])))
}
