//go:build clients

package clients

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/lib/pq"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
	"gorm.io/gorm/logger"

	"pgsluice/e2e/harness"
)

const insertOne = "INSERT INTO child (id, parent_id, note) VALUES ($1, $2, $3)"

var columns = []string{"id", "parent_id", "note"}

// show prints a result with every field of the server's error.
func show(result any, err error) string {
	if fields, ok := errors.AsType[*pgconn.PgError](err); ok {
		return fmt.Sprintf("%#v\n%v", *fields, result)
	}
	if fields, ok := errors.AsType[*pq.Error](err); ok {
		return fmt.Sprintf("%#v\n%v", *fields, result)
	}
	return fmt.Sprintf("%v\n%v", err, result)
}

func withPgx(params string, load func(context.Context, *pgx.Conn, []row) (any, error)) loader {
	return func(r *harness.Run, rows []row) string {
		ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
		defer cancel()
		conn := must(pgx.Connect(ctx, r.URL+params))(r.T)
		defer conn.Close(ctx)
		return show(load(ctx, conn, rows))
	}
}

func pgxCopy(ctx context.Context, conn *pgx.Conn, rows []row) (any, error) {
	source := pgx.CopyFromSlice(len(rows), func(i int) ([]any, error) { return rows[i].values(), nil })
	return conn.CopyFrom(ctx, pgx.Identifier{"child"}, columns, source)
}

// pgxBatch returns the tags before any error, which shows where the error fell.
func pgxBatch(ctx context.Context, conn *pgx.Conn, rows []row) (any, error) {
	var batch pgx.Batch
	var tags []string
	for _, r := range rows {
		batch.Queue(insertOne, r.values()...).Exec(func(tag pgconn.CommandTag) error {
			tags = append(tags, tag.String())
			return nil
		})
	}
	err := conn.SendBatch(ctx, &batch).Close()
	return fmt.Sprint(len(tags), tags), err
}

func withPq(statement string, finish bool) loader {
	return func(r *harness.Run, rows []row) string {
		ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
		defer cancel()
		db := must(sql.Open("postgres", r.URL))(r.T)
		defer db.Close()
		tx := must(db.BeginTx(ctx, nil))(r.T)
		defer func() { _ = tx.Rollback() }()
		prepared := must(tx.PrepareContext(ctx, statement))(r.T)
		var arguments [][]any
		for _, row := range rows {
			arguments = append(arguments, row.values())
		}
		if finish {
			arguments = append(arguments, nil)
		}
		var affected int64
		for _, values := range arguments {
			result, err := prepared.ExecContext(ctx, values...)
			if err != nil {
				return show(affected, err)
			}
			affected += must(result.RowsAffected())(r.T)
		}
		return show(affected, errors.Join(prepared.Close(), tx.Commit()))
	}
}

func withGorm(batchSize int, clauses ...clause.Expression) loader {
	return func(r *harness.Run, rows []row) string {
		ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
		defer cancel()
		db := must(gorm.Open(postgres.Open(r.URL), &gorm.Config{Logger: logger.Discard}))(r.T)
		defer must(db.DB())(r.T).Close()
		rows = slices.Clone(rows)
		if len(clauses) == 0 {
			for i := range rows {
				rows[i].ID = 0 // RETURNING fills it in
			}
		}
		result := db.WithContext(ctx).Clauses(clauses...).CreateInBatches(rows, batchSize)
		return show(fmt.Sprintln(result.RowsAffected)+csvFile(rows), result.Error)
	}
}
