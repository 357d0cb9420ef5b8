// Package catalog reads PostgreSQL's system catalogs. Every name in its SQL is
// qualified, because it runs under whatever search_path the client has set.
package catalog

import (
	"context"

	"github.com/jackc/pgx/v5/pgconn"
)

// Querier runs one statement without parameters, and returns its rows as
// text-format values, nil for NULL.
type Querier interface {
	Query(sql string) ([][][]byte, error)
}

// OnConn returns a Querier on a connection of the caller's own.
func OnConn(ctx context.Context, conn *pgconn.PgConn) Querier {
	return connQuerier{ctx: ctx, conn: conn}
}

type connQuerier struct {
	ctx  context.Context
	conn *pgconn.PgConn
}

func (q connQuerier) Query(sql string) ([][][]byte, error) {
	result := q.conn.ExecParams(q.ctx, sql, nil, nil, nil, nil).Read()
	return result.Rows, result.Err
}
