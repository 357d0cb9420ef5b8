// Package monitor asks the server, over a connection of its own, what the
// proxy's slow statements are waiting for and who blocks them.
package monitor

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"

	"pgsluice/internal/libpq"
	"pgsluice/internal/telemetry"
)

const (
	interval = 100 * time.Millisecond
	// restFactor keeps a server that is slow to answer from spending over a tenth of a process on us.
	restFactor = 9
	maxRest    = time.Second
	retryDelay = time.Second
	timeout    = 5 * time.Second
)

// Monitor is a monitoring connection that is not yet running.
type Monitor struct {
	config *pgx.ConnConfig
	log    *slog.Logger

	problem string // the last one logged
}

// New reads a libpq connection string. It does not contact the server.
func New(dsn string, log *slog.Logger) (*Monitor, error) {
	config, err := libpq.Config(dsn)
	if err != nil {
		return nil, fmt.Errorf("cannot read the connection string or the PG* variables: %w", err)
	}
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "pgsluice monitor")
	config.RuntimeParams["client_encoding"] = "UTF8"
	config.RuntimeParams["search_path"] = "pg_catalog"
	return &Monitor{config: config, log: log}, nil
}

// Run gives r samples until ctx ends. It connects again after any failure, which no client notices.
func (m *Monitor) Run(ctx context.Context, r *telemetry.Recorder) {
	r.SetMonitor(telemetry.MonitorConnecting, "")
	for delay := time.Duration(0); sleep(ctx, delay); delay = retryDelay {
		if err := m.watch(ctx, r); ctx.Err() == nil {
			m.report(r, telemetry.MonitorFailing, err.Error())
		}
	}
}

func (m *Monitor) watch(ctx context.Context, r *telemetry.Recorder) error {
	s, err := connect(ctx, m.config)
	if err != nil {
		return err
	}
	defer s.close(ctx)
	if s.seesAll {
		m.report(r, telemetry.MonitorOn, "")
	} else {
		m.report(r, telemetry.MonitorLimited, "it sees only the waits of its own role; run GRANT pg_read_all_stats TO "+pgx.Identifier{m.config.User}.Sanitize())
	}
	for previous, rest := time.Now(), interval; sleep(ctx, rest); {
		at := time.Now()
		if pids := r.Watched(interval); len(pids) > 0 {
			backends, err := s.sample(ctx, pids)
			if err != nil {
				return err
			}
			r.Sample(previous, at, backends)
		}
		previous, rest = at, min(max(interval, restFactor*time.Since(at)), maxRest)
	}
	return ctx.Err()
}

// report logs only a change, so that an outage is one line.
func (m *Monitor) report(r *telemetry.Recorder, state, problem string) {
	r.SetMonitor(state, problem)
	switch problem {
	case m.problem:
	case "":
		m.log.Info("the monitoring connection works again")
	default:
		m.log.Warn("the monitoring connection is "+state, "error", problem)
	}
	m.problem = problem
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
