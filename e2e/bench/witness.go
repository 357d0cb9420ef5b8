package main

import (
	"context"
	"fmt"
)

const (
	triggersOff   = "current_setting('session_replication_role') = 'replica'"
	witnessStride = 1000
)

// witness returns a table element by which the server itself counts the rows stored with
// its key triggers off. Every route's table has it. A default costs a little for each row
// and a check a little for each statement, so a load gets the one that it notices less.
func (l load) witness() string {
	if l.small {
		return "accelerated bool DEFAULT (" + triggersOff + ")"
	}
	return fmt.Sprintf("CHECK (id %% %d <> 0 OR NOT %s OR nextval('witness') > 0)", witnessStride, triggersOff)
}

func (l *loader) acceleratedShare(ctx context.Context, s *server) (share float64, err error) {
	sql := fmt.Sprintf("SELECT (last_value * is_called::int)::float8 / %d FROM witness", l.load.rows/witnessStride)
	if l.load.small {
		sql = "SELECT avg(accelerated::int)::float8 FROM " + l.table
	}
	err = s.admin.QueryRow(ctx, sql).Scan(&share)
	return share, err
}

// check compares what the server saw of a run with what the route should do.
func (l *loader) check(ctx context.Context, t *trial) error {
	// The first rows of a pipeline may pass before the proxy can tell that it is a long one.
	const nearlyAll = 0.9
	if err := t.server.expectRows(ctx, l.table, l.load.rows); err != nil {
		return err
	}
	share, err := l.acceleratedShare(ctx, t.server)
	if err != nil {
		return err
	}
	switch {
	case l.route.accelerate == never && share > 0:
		t.flag("%s: %s of rows were accelerated", l.route.column, percent(share))
	case l.route.accelerate == always && share < nearlyAll:
		t.flag("only %s of rows were accelerated; last verdict: %s", percent(share), l.proxy.lastLogLine("verdict"))
	}
	if l.route.accelerate != never {
		t.result.Note = percent(share)
	}
	return nil
}
