package telemetry

import (
	"bytes"
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) count(s string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.text.String(), s)
}

func newRecorder(t testing.TB, c Config) (*Recorder, *logBuffer) {
	t.Helper()
	log := new(logBuffer)
	if c.Logger == nil {
		c.Logger = slog.New(slog.NewTextHandler(log, nil))
	}
	r, err := New(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := r.Close(context.Background()); err != nil {
			t.Error(err)
		}
	})
	return r, log
}

// execute makes the calls that the relay makes for one statement.
func execute(c *Conn, sql []byte, server time.Duration) {
	now := time.Now()
	q := c.Identify(sql, true)
	c.Busy(q, now)
	c.Record(Execution{Query: q, Start: now, Server: server, Proxy: time.Microsecond, Rows: 1})
	c.Ready('I', now)
}
