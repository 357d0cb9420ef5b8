package faults

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"pgsluice/e2e/harness"
	"pgsluice/internal/pgtest/testdb"
)

// Each round has parents of its own, which a load and a direct connection race for.
func TestLoadsRaceWithParentChanges(t *testing.T) {
	t.Parallel()
	const rounds, keys = 60, 50
	r := newRig(t, testdb.Server(t), schema+fmt.Sprintf("; INSERT INTO p SELECT generate_series(4, %d)", (rounds+1)*keys))
	loader := testdb.Connect(t, r.db.URLVia(r.proxy.Addr)).PgConn()
	changer := r.db.Connect(t).PgConn()
	ctx, cancel := context.WithTimeout(t.Context(), 3*harness.Patience)
	defer cancel()
	var acknowledgedRows atomic.Int64
	for round := 1; round <= rounds; round++ {
		first := round * keys
		var race errgroup.Group
		race.Go(func() error {
			tag, err := loadRange(ctx, loader, first, first+keys-1, round%3 == 0)
			acknowledgedRows.Add(tag.RowsAffected())
			return unlessLostRace(err)
		})
		race.Go(func() error {
			change := []string{"DELETE FROM p", "UPDATE p SET id = -id"}[round%2]
			// The pauses put the change, and its commit, before, during and after the load's check.
			return unlessLostRace(changer.Exec(ctx, fmt.Sprintf("SELECT pg_sleep(%d / 1e3); %s WHERE id = %d; SELECT pg_sleep(%d / 1e3)",
				round%7*3, change, first+round%keys, round%5*3)).Close())
		})
		if err := race.Wait(); err != nil {
			t.Fatalf("round %d: %v", round, err)
		}
	}
	if orphans := r.orphans(); orphans != "0" {
		t.Errorf("%s orphans", orphans)
	}
	if stored := r.value("SELECT count(*) FROM c"); stored != fmt.Sprint(acknowledgedRows.Load()) {
		t.Errorf("%d rows were acknowledged, and %s are stored", acknowledgedRows.Load(), stored)
	}
	if checks := harness.TakeChecks(t, r.db); checks.Lookups < rounds {
		t.Errorf("not every load was accelerated: %+v", checks)
	}
}

func loadRange(ctx context.Context, conn *pgconn.PgConn, first, last int, byCopy bool) (pgconn.CommandTag, error) {
	var tag pgconn.CommandTag
	var err error
	if byCopy {
		var data strings.Builder
		for key := first; key <= last; key++ {
			fmt.Fprintf(&data, "%d\t%[1]d\n", key)
		}
		tag, err = conn.CopyFrom(ctx, strings.NewReader(data.String()), "COPY c FROM STDIN")
	} else {
		sql := fmt.Sprintf("INSERT INTO c SELECT k, k FROM generate_series(%d, %d) k", first, last)
		tag, err = conn.ExecParams(ctx, sql, nil, nil, nil, nil).Close()
	}
	if err != nil {
		return pgconn.CommandTag{}, err
	}
	return tag, nil
}

func unlessLostRace(err error) error {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == foreignKeyViolation {
		return nil
	}
	return err
}
