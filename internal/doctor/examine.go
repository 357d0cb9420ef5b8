// Package doctor asks the proxy's own rules what they would say about a role's
// loads and upserts into each table of a database. It only reads catalogs.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite"
)

var (
	identitySQL = catalog.Qualified(`SELECT @quote_ident(current_user), @current_database(), @current_setting('server_version_num')`)
	tablesSQL   = catalog.Qualified(`SELECT c.oid, @format('%I.%I', n.nspname, c.relname), c.relkind = 'p'
		FROM @pg_class c JOIN @pg_namespace n ON n.oid = c.relnamespace
		WHERE c.oid >= 16384::@oid AND (c.relkind = 'r' OR c.relkind = 'p') AND NOT c.relispartition AND c.relpersistence <> 't'
		ORDER BY n.nspname, c.relname`)
)

type examiner struct {
	catalog     catalog.Querier
	dialect     rewrite.Dialect
	environment *rewrite.Decline // stands in the way of every load
	role        string
}

// Examine reports on every permanent table that is not a partition.
func Examine(ctx context.Context, conn *pgconn.PgConn) (Report, error) {
	e := &examiner{catalog: catalog.OnConn(ctx, conn)}
	rows, err := e.catalog.Query(identitySQL)
	if err != nil {
		return Report{}, err
	}
	version, _ := strconv.Atoi(string(rows[0][2]))
	e.role = string(rows[0][0])
	report := Report{Role: e.role, Database: string(rows[0][1]), Major: version / 10000, Tables: []Table{}, Healthy: true}
	if decline := rewrite.AdmitVersion(report.Major); decline != nil {
		return report, fmt.Errorf("%s %s", decline.Explanation, decline.Fix)
	}
	environment, err := catalog.ReadEnvironment(e.catalog, report.Major)
	if err != nil {
		return report, err
	}
	e.environment = rewrite.AdmitEnvironment(environment)
	if environment.UnreadableCatalog != "" {
		return report, fmt.Errorf("the role cannot read %s, so none of its loads is accelerated; run: GRANT SELECT ON %[1]s TO %s",
			environment.UnreadableCatalog, e.role)
	}
	e.dialect = rewrite.Dialect{
		Major: report.Major, StandardStrings: environment.StandardStrings,
		ClientEncoding: environment.ClientEncoding, ServerEncoding: environment.ServerEncoding,
	}

	if rows, err = e.catalog.Query(tablesSQL); err != nil {
		return report, err
	}
	for _, row := range rows {
		table := Table{Name: string(row[1])}
		table.Copy, err = e.load("COPY " + table.Name + " FROM STDIN")
		if err == nil {
			table.Insert, err = e.load("INSERT INTO " + table.Name + " VALUES (DEFAULT)")
		}
		if err == nil && string(row[2]) == "t" {
			table.Upsert, err = e.upsert(string(row[0]))
		}
		if err != nil {
			return report, fmt.Errorf("examining %s: %w", table.Name, err)
		}
		report.add(table)
	}
	return report, nil
}

// load takes a statement through the same steps as the proxy's guard, less the lock.
func (e *examiner) load(sql string) (*Finding, error) {
	statement := rewrite.Statement{SQL: []byte(sql), Outline: rewrite.NextOutline([]byte(sql), e.dialect.StandardStrings)}
	load, decline := rewrite.ReadLoad([]rewrite.Statement{statement}, nil, e.dialect)
	if decline != nil {
		return e.finding(decline), nil
	}
	facts, err := catalog.ReadFacts(e.catalog, load.Lookup)
	if errors.Is(err, catalog.ErrTooComplex) {
		return e.finding(rewrite.TooLarge.Because(err.Error())), nil
	}
	if err != nil {
		return nil, err
	}
	plan, decline := load.Plan(facts)
	switch {
	case decline != nil && decline.NothingToGain():
		return e.finding(decline), nil
	case decline != nil:
		return e.finding(e.environment, decline), nil
	}
	rows, err := e.catalog.Query("SELECT " + plan.AdmitColumns())
	if err != nil {
		return nil, err
	}
	_, declines := plan.Admit(rows[0], false)
	return e.finding(append([]*rewrite.Decline{e.environment}, declines...)...), nil
}

func (e *examiner) upsert(oid string) (*Finding, error) {
	root, _ := strconv.ParseUint(oid, 10, 32)
	tree, err := catalog.PartitionTree(e.catalog, uint32(root))
	switch {
	case errors.Is(err, catalog.ErrTooManyPartitions):
		return e.finding(rewrite.UpsertTreeSize.Because("")), nil
	case errors.Is(err, catalog.ErrPartitionNames):
		return e.finding(rewrite.UpsertEncoding.Because("")), nil
	case err != nil:
		return nil, err
	}
	return e.finding(rewrite.JudgeUpsertTable(tree)), nil
}
