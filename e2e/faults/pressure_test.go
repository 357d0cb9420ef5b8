package faults

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

// beyondBuffers is more than the kernel's socket buffers and the proxy's own can hold.
const beyondBuffers = 512 << 20

func TestSlowReaderStallsTheServer(t *testing.T) {
	t.Parallel()
	const rowBytes = 1 << 16
	for name, sql := range map[string]string{
		"query":          "SELECT repeat('x', %d) FROM generate_series(1, %d)",
		"load returning": "INSERT INTO c SELECT k, 1 FROM generate_series(1, %[2]d) k RETURNING repeat('x', %[1]d)",
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, testdb.Server(t), schema, "--memory-budget", "8MiB")
			client := r.dial()
			client.Send(harness.Q(fmt.Sprintf(sql, rowBytes, beyondBuffers/rowBytes)))
			// A server that is merely faster than the proxy waits too, but not for long.
			stalledPolls := 0
			harness.Eventually(t, "the server to stay blocked on its socket", func() bool {
				stalledPolls++
				if r.value("SELECT wait_event FROM pg_stat_activity WHERE pid = %d", client.PID) != "ClientWrite" {
					stalledPolls = 0
				}
				return stalledPolls == 50
			})
			if got := client.Await(harness.DataRow); got.Errors() != nil {
				t.Errorf("once the client reads: %s", got)
			}
			r.hangUp(client)
			r.awaitNoLeak()
			if stored := r.value("SELECT count(*) FROM c"); stored != "0" {
				t.Errorf("%s rows are stored", stored)
			}
		})
	}
}

func TestSlowServerStallsTheClient(t *testing.T) {
	t.Parallel()
	r := newRig(t, testdb.Server(t), schema)
	client := r.dial()
	client.Run(harness.Send(harness.Q("COPY c FROM STDIN")), harness.Await(harness.CopyIn))
	r.relay.holdAt(1)
	row := harness.Encode(t, harness.CopyData(strings.Repeat(" ", 1<<16)+"1\t1\n")...)
	rows := 0
	for stalled := false; !stalled; rows++ {
		if rows*len(row) > beyondBuffers {
			t.Fatal("the proxy takes data that the server does not")
		}
		_ = client.Conn.SetWriteDeadline(time.Now().Add(500 * time.Millisecond))
		n, err := client.Conn.Write(row)
		if stalled = errors.Is(err, os.ErrDeadlineExceeded); stalled {
			_ = client.Conn.SetWriteDeadline(time.Time{})
			client.SendBytes(row[n:])
		} else if err != nil {
			t.Fatal(err)
		}
	}
	r.relay.release()
	got := client.Run(harness.Send(&pgproto3.CopyDone{}), harness.Await(harness.Ready))
	if !slices.Equal(got.Tags(), []string{fmt.Sprint("COPY ", rows)}) {
		t.Errorf("after %d rows: %s", rows, got)
	}
	if checks := harness.TakeChecks(t, r.db); checks.Native != 0 || checks.Lookups == 0 {
		t.Errorf("not accelerated: %+v", checks)
	}
}
