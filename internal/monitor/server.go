package monitor

import (
	"context"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"pgsluice/internal/telemetry"
)

// sampleSQL reads the fields of a telemetry.Backend, in their order, and never its statement.
// pg_blocking_pids locks the whole lock table, so it is called only for a backend that waits there.
// A wait for the client is left out: the proxy times that itself.
const sampleSQL = `
SELECT pid, coalesce(usename, ''), coalesce(datname, ''), coalesce(application_name, ''), coalesce(state, ''),
	CASE WHEN wait_event_type = 'Client' THEN ''
		WHEN wait_event IS NOT NULL THEN wait_event_type || ':' || wait_event
		WHEN state = 'active' THEN 'CPU' ELSE '' END,
	CASE WHEN wait_event_type = 'Lock' THEN pg_blocking_pids(pid) END,
	coalesce(clock_timestamp() - xact_start, '0'), coalesce(%s, 0)
FROM pg_stat_activity a WHERE pid = ANY ($1::int8[])`

// maxQueueSteps bounds how far a queue is followed, at one query for each step.
const maxQueueSteps = 8

// copiedSQL needs PostgreSQL 14.
const copiedSQL = `(SELECT tuples_processed FROM pg_stat_progress_copy p WHERE p.pid = a.pid AND command = 'COPY FROM')`

// server is the monitoring connection.
type server struct {
	conn    *pgx.Conn
	sql     string
	seesAll bool
}

func connect(ctx context.Context, config *pgx.ConnConfig) (*server, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	s := &server{conn: conn}
	var copied string
	err = conn.QueryRow(ctx, `SELECT pg_has_role('pg_read_all_stats', 'USAGE'),
		CASE WHEN to_regclass('pg_stat_progress_copy') IS NULL THEN '0' ELSE $1 END`, copiedSQL).Scan(&s.seesAll, &copied)
	if err != nil {
		s.close(ctx)
		return nil, err
	}
	s.sql = fmt.Sprintf(sampleSQL, copied)
	return s, nil
}

// sample reads the watched backends, then those that hold them up, and so on to the heads of the queues.
func (s *server) sample(ctx context.Context, pids []uint32) (all []telemetry.Backend, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	asked := slices.Clone(pids)
	for step := 0; len(pids) > 0 && step <= maxQueueSteps; step++ {
		rows, _ := s.conn.Query(ctx, s.sql, pids) // CollectRows returns its error
		backends, err := pgx.CollectRows(rows, pgx.RowToStructByPos[telemetry.Backend])
		if err != nil {
			return nil, err
		}
		all, pids = append(all, backends...), nil
		for _, b := range backends {
			for _, blocker := range b.BlockedBy {
				if !slices.Contains(asked, blocker) {
					asked, pids = append(asked, blocker), append(pids, blocker)
				}
			}
		}
	}
	return all, nil
}

func (s *server) close(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), retryDelay)
	defer cancel()
	_ = s.conn.Close(ctx) // the socket is closed either way
}
