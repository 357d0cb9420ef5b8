package main

import (
	"context"
	"fmt"
)

// The witness is pg_stat_statements, which counts the queries that Postgres runs to check a key.
// Counting slows each of them, so it is off unless a connection turns it on.

const computeQueryIDSince = 14

func witnessSettings(major int) map[string]string {
	settings := map[string]string{"shared_preload_libraries": "pg_stat_statements", "pg_stat_statements.track": "none"}
	if major >= computeQueryIDSince {
		settings["compute_query_id"] = "off"
	}
	return settings
}

func (l *loader) setWitnessed(s *server, on bool) error {
	track, queryID := "none", "off"
	if on {
		track, queryID = "all", "on"
	}
	statements := queryScript("SET pg_stat_statements.track = '" + track + "'")
	if s.Major >= computeQueryIDSince {
		statements = append(statements, queryScript("SET compute_query_id = "+queryID)...)
	}
	for _, c := range l.clients {
		if err := c.play(statements); err != nil {
			return err
		}
	}
	l.witnessed = on
	return nil
}

// startWitness has the server watch a proxied route. An accelerated large load is so few
// statements that its timed runs can be watched. A load of small ones gets an untimed run.
func (l *loader) startWitness(ctx context.Context, t *trial) error {
	if err := l.setWitnessed(t.server, true); err != nil || !l.load.small {
		return err
	}
	if _, err := l.run(ctx, t); err != nil {
		return err
	}
	return l.setWitnessed(t.server, false)
}

// checkAcceleration compares what the server saw of a run with what the route should do.
func (l *loader) checkAcceleration(ctx context.Context, t *trial) error {
	// The first rows of a pipeline may pass before the proxy can tell that it is a long one.
	const nearlyAll = 0.9
	const countChecks = `
		SELECT coalesce(sum(calls) FILTER (WHERE NOT ours AND query ~ '^SELECT (1|\$\d+) FROM .* FOR KEY SHARE OF x'), 0)::bigint,
		       coalesce(sum(calls) FILTER (WHERE ours), 0)::bigint
		FROM pg_stat_statements, LATERAL (SELECT query LIKE '%/* pgsluice check */%') marked(ours)`
	var native, lookups int
	if err := t.server.admin.QueryRow(ctx, countChecks).Scan(&native, &lookups); err != nil {
		return err
	}
	keys := l.load.rows * len(l.load.keys)
	share := 1 - float64(native)/float64(keys)
	switch {
	case native != keys && lookups == 0:
		return fmt.Errorf("the server counted %d checks of %d keys and no lookup by the proxy", native, keys)
	case l.route.accelerate == never && share > 0:
		t.flag("%s: %s of keys were accelerated", l.route.column, percent(share))
	case l.route.accelerate == always && share < nearlyAll:
		t.flag("only %s of keys were accelerated; last verdict: %s", percent(share), l.proxy.lastLogLine("verdict"))
	}
	if l.route.accelerate != never {
		t.result.Note = percent(share)
	}
	return nil
}
