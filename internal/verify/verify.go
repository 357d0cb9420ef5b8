// Package verify scans a database for rows that break a foreign key.
//
// It shares no SQL with the accelerator, so that it can serve as an independent check on it.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"pgsluice/internal/printable"
)

// Scan counts the orphans of every foreign key in conn's database, writing a line to progress before each.
func Scan(ctx context.Context, conn *pgx.Conn, progress io.Writer) (Report, error) {
	keys, err := listForeignKeys(ctx, conn)
	if err != nil {
		return Report{}, fmt.Errorf("list the foreign keys: %w", err)
	}
	report := Report{
		Server: conn.PgConn().Conn().RemoteAddr().String(), Database: cmp.Or(conn.Config().Database, conn.Config().User),
		Complete: true, Constraints: make([]Constraint, 0, len(keys)),
	}
	for i, key := range keys {
		_, _ = fmt.Fprintf(progress, "[%d/%d] scanning %s for %s\n", i+1, len(keys), printable.SQL(key.Child.Name), printable.SQL(key.Name))
		result, err := scanKey(ctx, conn, key)
		if err != nil {
			return Report{}, fmt.Errorf("scan %s for %s: %w", key.Child.Name, key.Name, err)
		}
		report.Constraints = append(report.Constraints, result)
		report.Orphans += result.Orphans
		report.Complete = report.Complete && result.Status != statusHidden
	}
	return report, nil
}

// scanKey reads both tables in one statement, so under one snapshot: concurrent writers cause no false orphans.
func scanKey(ctx context.Context, conn *pgx.Conn, key foreignKey) (Constraint, error) {
	result := Constraint{
		Name: key.Name, Table: key.Child.Name, Parent: key.Parent.Name,
		Validated: key.Validated, Enforced: key.Enforced, Status: statusClean,
	}
	result.Hidden = append(key.Child.obstacles(), key.Parent.obstacles()...)
	slices.Sort(result.Hidden)
	if result.Hidden = slices.Compact(result.Hidden); len(result.Hidden) > 0 {
		result.Status = statusHidden
		return result, nil
	}
	err := readOnly(ctx, conn, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, "SELECT count(*) "+key.orphanSource()).Scan(&result.Orphans)
	})
	switch refused, ok := errors.AsType[*pgconn.PgError](err); {
	case ok && refused.Code == pgerrcode.InsufficientPrivilege:
		result.Status, result.Hidden = statusHidden, []string{refused.Message}
	case err != nil:
		return result, err
	case result.Orphans > 0:
		result.Status, result.Query = statusOrphans, "SELECT c.* "+key.orphanSource()
	}
	return result, nil
}

// readOnly runs work in a short transaction of its own, so that locks do not pile up over a long scan.
// With row_security off, a policy added since the keys were listed raises an error instead of hiding rows.
func readOnly(ctx context.Context, conn *pgx.Conn, work func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{
		BeginQuery: "BEGIN READ ONLY; SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL row_security = off",
	}, work)
}
