package run

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"

	"pgsluice/internal/printable"
	"pgsluice/proxy"
)

const maxProblems = 10

// report keeps what the proxies log about connections. It is their slog.Handler.
type report struct {
	// afterLongLoad clears its progress away, before the command prints the result.
	afterLongLoad func()

	mu       sync.Mutex
	logins   int
	logouts  int
	problems []string
}

func (r *report) Enabled(context.Context, slog.Level) bool { return true }
func (r *report) WithAttrs([]slog.Attr) slog.Handler       { return r }
func (r *report) WithGroup(string) slog.Handler            { return r }

func (r *report) Handle(_ context.Context, record slog.Record) error {
	var failure string
	var tookMS float64
	for attr := range record.Attrs {
		switch attr.Key {
		case "error":
			failure = attr.Value.String()
		case "duration_ms":
			tookMS, _ = attr.Value.Any().(float64)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case record.Message == "connected":
		r.logins++
	case record.Message == "disconnected":
		r.logouts++
	case record.Message == "verdict":
		if tookMS >= float64(progressInterval.Milliseconds()) {
			r.afterLongLoad()
		}
	case failure != "" || record.Level >= slog.LevelError:
		problem := strings.TrimSuffix(record.Message+": "+failure, ": ")
		if len(r.problems) < maxProblems && !slices.Contains(r.problems, problem) {
			r.problems = append(r.problems, problem)
		}
	}
	return nil
}

func (r *report) connections() (open, closed int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.logins - r.logouts, r.logouts
}

const nothingConnected = `pgsluice: nothing connected to the proxy, so nothing was accelerated. The command must take
its server from PGHOST and PGPORT, or from DATABASE_URL. It goes around the proxy if:
  - a host or port is in its arguments (psql -h), its code or its own settings;
    one without the other may lead nowhere, so name both or neither
  - your shell expanded "$DATABASE_URL" first; write: sh -c 'psql "$DATABASE_URL" ...'
  - it runs under sudo, ssh or a container, which drop those variables
If it failed on TLS, it asks for more than the environment: set sslmode=verify-full there.
`

const urlUnread = `pgsluice: DATABASE_URL is set and PGHOST is not. A command that does not read the URL goes
to the local server, as it would directly. For psql write: sh -c 'psql "$DATABASE_URL" ...'
`

// text is the closing report. onlyURL says that nothing but DATABASE_URL names a server.
func (r *report) text(account proxy.Account, mode proxy.Mode, onlyURL bool) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var b strings.Builder
	for _, problem := range r.problems {
		fmt.Fprintf(&b, "pgsluice: %s\n", printable.Text(asSettings.Replace(problem)))
	}
	switch {
	case r.logins > 0:
		b.WriteString(accountText(account, mode))
	case len(r.problems) == 0:
		b.WriteString(nothingConnected)
	case onlyURL:
		b.WriteString(urlUnread)
	}
	return b.String()
}
