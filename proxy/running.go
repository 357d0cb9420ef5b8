package proxy

import (
	"time"

	"pgsluice/internal/telemetry"
)

// Account is the rows written to each table, as /api/account gives them.
type Account = telemetry.Account

// Account returns the totals since the proxy started. They are final once it has shut down.
func (p *Proxy) Account() Account { return p.recorder.Account() }

// Load is a bulk statement in progress.
type Load struct {
	Database, Table string
	Phase           string // as in docs/tracing.md; empty if the load is only relayed
	Rows            int64  // zero while unknown
	Elapsed         time.Duration
}

// Running returns the loads in progress, oldest first.
func (p *Proxy) Running() []Load {
	var loads []Load
	for _, r := range p.recorder.Loads().Running {
		load := Load{Database: r.Database, Table: r.Table, Rows: r.Rows, Elapsed: time.Duration(r.DurationMS * float64(time.Millisecond))}
		if n := len(r.Phases); n > 0 {
			load.Phase = r.Phases[n-1].Name
		}
		loads = append(loads, load)
	}
	return loads
}
