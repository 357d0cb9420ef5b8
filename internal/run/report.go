package run

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"

	"pgsluice/internal/printable"
)

const (
	maxReportLines = 1000
	maxProblems    = 10
)

// report adds up what the proxies log. It is their slog.Handler.
type report struct {
	// afterLongLoad clears its progress away, before the command prints the result.
	afterLongLoad func()

	mu       sync.Mutex
	logins   int
	logouts  int
	order    []outcome // as first seen
	totals   map[outcome]*total
	leftOut  int // verdicts beyond maxReportLines
	rows     int64
	problems []string
}

// outcome is one line of the report.
type outcome struct {
	database, table, kind, reason, sqlstate string
	accelerated                             bool
}

type total struct {
	rows        int64
	time        time.Duration
	detail, fix string
}

func (r *report) Enabled(context.Context, slog.Level) bool { return true }
func (r *report) WithAttrs([]slog.Attr) slog.Handler       { return r }
func (r *report) WithGroup(string) slog.Handler            { return r }

func (r *report) Handle(_ context.Context, record slog.Record) error {
	fields := logFields{}
	for attr := range record.Attrs {
		fields[attr.Key] = attr.Value.String()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case record.Message == "connected":
		r.logins++
	case record.Message == "disconnected":
		r.logouts++
	case record.Message == "verdict":
		r.addVerdict(fields)
	case fields["error"] != "" || record.Level >= slog.LevelError:
		problem := strings.TrimSuffix(record.Message+": "+fields["error"], ": ")
		if len(r.problems) < maxProblems && !slices.Contains(r.problems, problem) {
			r.problems = append(r.problems, problem)
		}
	}
	return nil
}

type logFields map[string]string

func (f logFields) number(name string) float64 {
	n, _ := strconv.ParseFloat(f[name], 64)
	return n
}

func (r *report) addVerdict(f logFields) {
	o := outcome{f["database"], f["table"], f["kind"], f["reason"], f["sqlstate"], f["accelerated"] == "true"}
	rows := int64(f.number("rows"))
	if o.sqlstate == "" {
		r.rows += rows
	}
	took := time.Duration(f.number("duration_ms") * float64(time.Millisecond))
	if took >= progressInterval {
		r.afterLongLoad()
	}
	t := r.totals[o]
	if t == nil && len(r.order) == maxReportLines {
		r.leftOut++
		return
	} else if t == nil {
		t = &total{}
		r.totals[o], r.order = t, append(r.order, o)
	}
	t.rows += rows
	t.time += took
	t.detail, t.fix = f["detail"], f["fix"]
}

func (r *report) rowsSoFar() int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.rows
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

// text is the closing report. minRows is zero if loads were not looked for.
// onlyURL says that nothing but DATABASE_URL names a server.
func (r *report) text(minRows int, onlyURL bool) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	var b strings.Builder
	for _, problem := range r.problems {
		fmt.Fprintf(&b, "pgsluice: %s\n", printable.Text(asSettings.Replace(problem)))
	}
	switch {
	case len(r.order) > 0:
		r.writeTable(&b)
		r.writeFixes(&b)
	case r.logins > 0 && minRows == 0:
	case r.logins > 0:
		fmt.Fprintf(&b, "pgsluice: the command connected, but no load was seen. Statements of under %s rows are left alone (--min-rows).\n", humanize.Comma(int64(minRows)))
	case len(r.problems) == 0:
		b.WriteString(nothingConnected)
	case onlyURL:
		b.WriteString(urlUnread)
	}
	return b.String()
}

func (r *report) writeTable(b *strings.Builder) {
	b.WriteString("pgsluice:\n")
	table := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  TABLE\tKIND\tROWS\tTIME\tVERDICT")
	for _, o := range r.order {
		t := r.totals[o]
		rows, verdict := humanize.Comma(t.rows), "not accelerated"
		if o.accelerated {
			verdict = "accelerated"
		} else if o.reason != "" {
			verdict += " (" + o.reason + ")"
		}
		if failed := "FAILED with SQLSTATE " + o.sqlstate; o.sqlstate != "" && !o.accelerated && o.reason == "" {
			rows, verdict = "-", failed // The connection ended before the verdict.
		} else if o.sqlstate != "" {
			rows, verdict = "-", failed+"; "+verdict
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\t%.2f s\t%s\n", r.name(o), o.kind, rows, t.time.Seconds(), verdict)
	}
	_ = table.Flush()
	if r.leftOut > 0 {
		fmt.Fprintf(b, "  and %s more loads\n", humanize.Comma(int64(r.leftOut)))
	}
}

// writeFixes says each once, however many tables it is for.
func (r *report) writeFixes(b *strings.Builder) {
	var advice []string
	tables := map[string][]string{}
	for _, o := range r.order {
		t := r.totals[o]
		if o.accelerated || o.reason == "" || t.detail+t.fix == "" {
			continue
		}
		text := o.reason + "\n"
		if t.detail != "" {
			text += "    Why: " + printable.Text(t.detail) + "\n"
		}
		if t.fix != "" {
			text += "    Fix: " + printable.Text(t.fix) + "\n"
		}
		if tables[text] == nil {
			advice = append(advice, text)
		}
		if name := r.name(o); !slices.Contains(tables[text], name) {
			tables[text] = append(tables[text], name)
		}
	}
	for _, text := range advice {
		fmt.Fprintf(b, "\n  %s: %s", strings.Join(tables[text], ", "), text)
	}
}

// name has the database only where the report spans several.
func (r *report) name(o outcome) string {
	name := printable.Text(o.table)
	if name == "" {
		name = "(unknown)"
	}
	if slices.ContainsFunc(r.order, func(other outcome) bool { return other.database != o.database }) {
		name += " in " + printable.Text(o.database)
	}
	return name
}
