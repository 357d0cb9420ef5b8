package demo

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/jackc/pgx/v5"
)

// Postgres reads every order for each of these, so more would make the demo slow.
const purgedCustomers = 100

// racePurge deletes the same customers on each connection, and rolls back.
func (d *demo) racePurge(ctx context.Context) error {
	if _, err := d.admin.Exec(ctx, "VACUUM ANALYZE orders"); err != nil { // or the first purge would pay for setting hint bits
		return err
	}
	d.say("\nDeleting %d customers, whose orders go with them. Their key has no index.", purgedCustomers)
	direct, orders, err := d.timePurge(ctx, "direct", d.server.Addr())
	if err != nil {
		return err
	}
	proxied, proxiedOrders, err := d.timePurge(ctx, "through pgsluice", d.proxy.Addr())
	if err != nil {
		return err
	}
	if orders != proxiedOrders {
		return fmt.Errorf("the purge took %d orders directly and %d through the proxy, which is a bug in pgsluice", orders, proxiedOrders)
	}
	d.say("The same %s orders were deleted, at %.0f times the speed. Both purges were rolled back.", humanize.Comma(int64(orders)), direct.Seconds()/proxied.Seconds())
	return nil
}

func (d *demo) timePurge(ctx context.Context, label, addr string) (elapsed time.Duration, orders int, err error) {
	conn, err := pgx.Connect(ctx, d.server.URLVia(addr, database))
	if err != nil {
		return 0, 0, err
	}
	defer func() { _ = conn.Close(ctx) }()
	tx, err := conn.Begin(ctx)
	if err != nil {
		return 0, 0, err
	}
	start := time.Now()
	if _, err := tx.Exec(ctx, fmt.Sprint("DELETE FROM customers WHERE id <= ", purgedCustomers)); err != nil {
		return 0, 0, fmt.Errorf("purge %s: %w", label, err)
	}
	elapsed = time.Since(start)
	d.say("  %-*s %6.2f s", labelWidth, label, elapsed.Seconds())
	var left int
	if err := tx.QueryRow(ctx, "SELECT count(*) FROM orders").Scan(&left); err != nil {
		return 0, 0, err
	}
	return elapsed, d.Rows - left, tx.Rollback(ctx)
}
