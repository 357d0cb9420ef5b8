package main

import (
	"context"
	"fmt"
	"os"

	"pgsluice/internal/pgtest/testdb"
)

// The witness is pg_stat_statements, which counts the queries that Postgres runs to check a key.
// Counting slows each of them, so it is off unless a connection turns it on.

const (
	computeQueryIDSince = 14

	// From this major on most checks are no query, and the tests' library counts them. It slows them even
	// when it is not counting, so only watched connections load it, and never a direct one.
	keyProbesSince  = 19
	keyProbesSource = "internal/pgtest/testdb/probe/key_probes.c"
)

func witnessSettings(major int) map[string]string {
	settings := map[string]string{"shared_preload_libraries": "pg_stat_statements", "pg_stat_statements.track": "none"}
	if major >= computeQueryIDSince {
		settings["compute_query_id"] = "off"
	}
	return settings
}

// witnessSQL returns the statements that turn counting on or off for a connection.
func (s *server) witnessSQL(ctx context.Context, on bool) ([]string, error) {
	track, queryID := "none", "off"
	if on {
		track, queryID = "all", "on"
	}
	statements := []string{"SET pg_stat_statements.track = '" + track + "'"}
	if s.Major >= computeQueryIDSince {
		statements = append(statements, "SET compute_query_id = "+queryID)
	}
	if !on || s.Major < keyProbesSince {
		return statements, nil
	}
	library, err := s.keyProbesLibrary(ctx)
	return append(statements, "LOAD '"+library+"'"), err
}

func (s *server) keyProbesLibrary(ctx context.Context) (string, error) {
	source, err := os.ReadFile(keyProbesSource)
	if err != nil {
		return "", fmt.Errorf("run from the root of the checkout: %w", err)
	}
	return s.BuildLibrary(ctx, string(source))
}

// witnessNewConnections starts a count of all who connect to this database from now on.
func (s *server) witnessNewConnections(ctx context.Context) error {
	set := "ALTER DATABASE " + s.database + " SET "
	if s.Major >= keyProbesSince {
		library, err := s.keyProbesLibrary(ctx)
		if err == nil {
			err = s.exec(ctx, set+"session_preload_libraries = '"+library+"'")
		}
		if err != nil {
			return err
		}
	}
	return s.exec(ctx, set+"pg_stat_statements.track = 'all'", set+"compute_query_id = on", "SELECT pg_stat_statements_reset()")
}

// sparedShare is the share of its one-row checks and actions, keys in all, that Postgres did not have to make.
func (s *server) sparedShare(ctx context.Context, keys int) (float64, error) {
	native, lookups, err := s.countChecks(ctx)
	if err == nil && native != keys && lookups == 0 {
		err = fmt.Errorf("the server counted %d checks of %d keys and no lookup by the proxy", native, keys)
	}
	return 1 - float64(native)/float64(keys), err
}

// countChecks returns Postgres's one-row checks and cascades, and the proxy's set-wise statements, since the statistics were reset.
func (s *server) countChecks(ctx context.Context) (native, lookups int, err error) {
	const sql = `
		SELECT coalesce(sum(calls) FILTER (WHERE NOT ours AND query ~ '^(SELECT (1|\$\d+) FROM .* FOR KEY SHARE OF x|DELETE FROM .* WHERE \$1 OPERATOR)'), 0)::bigint,
		       coalesce(sum(calls) FILTER (WHERE ours), 0)::bigint,
		       (SELECT oid FROM pg_database WHERE datname = current_database())
		FROM pg_stat_statements, LATERAL (SELECT query LIKE '%/* pgsluice check */%') marked(ours)`
	var oid uint32
	if err := s.admin.QueryRow(ctx, sql).Scan(&native, &lookups, &oid); err != nil {
		return 0, 0, err
	}
	probes, err := testdb.TakeKeyProbes(s.Server, oid)
	return native + int(probes), lookups, err
}

func (l *loader) setWitnessed(ctx context.Context, on bool) error {
	if on == l.witnessed {
		return nil
	}
	statements, err := l.trial.server.witnessSQL(ctx, on)
	if err != nil {
		return err
	}
	for _, s := range l.senders {
		for _, sql := range statements {
			if err := s.exec(sql); err != nil {
				return err
			}
		}
	}
	l.witnessed = on
	return nil
}

// checkAcceleration compares what the server saw of a run with what the route should do.
func (l *loader) checkAcceleration(ctx context.Context) error {
	// The first rows of a pipeline may pass before the proxy can tell that it is a long one.
	const nearlyAll = 0.9
	t := l.trial
	share, err := t.server.sparedShare(ctx, l.load.rows*len(l.load.keys))
	switch {
	case err != nil:
		return err
	case l.route.accelerate == never && share > 0:
		t.flag("%s: %s of keys were accelerated", l.route.column, percent(share))
	case l.route.accelerate == always && share < nearlyAll:
		t.flag("only %s of keys were accelerated; last verdict: %s", percent(share), l.proxy.lastLogLine("verdict"))
	}
	if l.route.accelerate != never && !l.route.baseline {
		t.result.Note = percent(share)
	}
	return nil
}
