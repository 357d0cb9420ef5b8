// Package doctor asks the proxy's own rules what they would say about a role's
// loads and upserts into each table of a database. It only reads catalogs.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5/pgconn"

	"pgsluice/internal/catalog"
	"pgsluice/internal/printable"
	"pgsluice/rewrite"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
	"pgsluice/rewrite/upsert"
)

var (
	identitySQL = catalog.Qualified(`SELECT @quote_ident(current_user), @current_database(), @current_setting('server_version_num')`)
	// UPDATE on one column does not count as writing: that is the grant for locking a parent.
	// The last three columns are a foreign key's column that the role may update, a target for ON CONFLICT, and whether it may delete rows that a key refers to.
	tablesSQL = catalog.Qualified(`SELECT c.oid, @format('%I.%I', n.nspname, c.relname), c.relkind = 'p',
			@has_schema_privilege(n.oid, 'USAGE') AND (@has_any_column_privilege(c.oid, 'INSERT') OR @has_table_privilege(c.oid, 'UPDATE')),
			(SELECT @quote_ident(a.attname) FROM @pg_constraint k JOIN @pg_attribute a ON a.attrelid = k.conrelid AND a.attnum = ANY(k.conkey)
				WHERE k.conrelid = c.oid AND k.contype = 'f' AND a.attgenerated = '' AND @has_column_privilege(c.oid, a.attnum, 'UPDATE')
					AND NOT EXISTS (SELECT FROM @pg_index WHERE indrelid = c.oid AND indisprimary AND a.attnum = ANY(indkey))
				ORDER BY a.attnum LIMIT 1),
			(SELECT (SELECT @string_agg(@quote_ident(attname), ', ') FROM @pg_attribute WHERE attrelid = c.oid AND attnum = ANY(k.conkey))
				FROM @pg_constraint k WHERE k.conrelid = c.oid AND (k.contype = 'p' OR k.contype = 'u') ORDER BY k.contype, k.oid LIMIT 1),
			c.oid = ANY(ARRAY(SELECT COALESCE(@pg_partition_root(confrelid)::@oid, confrelid) FROM @pg_constraint WHERE contype = 'f'))
				AND @has_schema_privilege(n.oid, 'USAGE') AND @has_table_privilege(c.oid, 'DELETE')
		FROM @pg_class c JOIN @pg_namespace n ON n.oid = c.relnamespace
		WHERE c.oid >= 16384::@oid AND (c.relkind = 'r' OR c.relkind = 'p') AND NOT c.relispartition AND c.relpersistence <> 't'
		ORDER BY n.nspname, c.relname`)
)

const maxUnindexedKeys = 10_000

type examiner struct {
	catalog     catalog.Querier
	survey      *catalog.Survey
	dialect     statement.Dialect
	settings    catalog.Environment
	environment []*reason.Decline // stand in the way of every load
	role        string
	service     managedService
	vouched     catalog.Vouched

	// A table's COPY and INSERT share their facts.
	lookup catalog.Lookup
	facts  *catalog.Facts
}

// Examine reports on every permanent table that is not a partition.
func Examine(ctx context.Context, conn *pgconn.PgConn, vouched catalog.Vouched) (Report, error) {
	e := &examiner{catalog: catalog.OnConn(ctx, conn), vouched: vouched}
	rows, err := e.catalog.Query(identitySQL)
	if err != nil {
		return Report{}, err
	}
	version, _ := strconv.Atoi(string(rows[0][2]))
	e.role = string(rows[0][0])
	report := Report{Server: conn.Conn().RemoteAddr().String(), Role: e.role, Database: string(rows[0][1]), Major: version / 10000, Healthy: true}
	report.Tables, report.UnindexedKeys = []Table{}, []UnindexedKey{}
	if decline := rewrite.AdmitVersion(report.Major); decline != nil {
		return report, fmt.Errorf("%s %s", decline.Explanation, decline.Fix)
	}
	environment, err := catalog.ReadEnvironment(e.catalog, report.Major)
	if err != nil {
		return report, err
	}
	if environment.NeedsSet() && environment.RevokedFunction == "" {
		if environment.MayUseSet, err = catalog.TrySet(e.catalog); err != nil {
			return report, err
		}
	}
	if e.service, err = findService(e.catalog); err != nil {
		return report, err
	}
	e.settings, e.environment = environment, rewrite.EnvironmentObstacles(environment)
	if environment.UnreadableCatalog != "" {
		return report, fmt.Errorf("the role cannot read %s, so none of its loads is accelerated; run: GRANT SELECT ON %[1]s TO %s",
			environment.UnreadableCatalog, e.role)
	}
	if environment.RevokedFunction != "" {
		return report, fmt.Errorf("the role cannot call %s, so none of its loads is accelerated; run: GRANT EXECUTE ON FUNCTION %[1]s TO %s",
			environment.RevokedFunction, e.role)
	}
	e.dialect = statement.Dialect{
		Major: report.Major, StandardStrings: environment.StandardStrings,
		ClientEncoding: environment.ClientEncoding, ServerEncoding: environment.ServerEncoding,
	}

	keys, err := catalog.UnindexedKeys(e.catalog, maxUnindexedKeys)
	if err != nil {
		return report, err
	}
	for _, key := range keys {
		report.UnindexedKeys = append(report.UnindexedKeys, UnindexedKey{
			Constraint: key.Name, Table: key.Table, Columns: key.Columns, References: key.Parent, SQL: printable.SQL(key.IndexSQL()),
		})
	}
	if e.survey, err = catalog.BeginSurvey(ctx, conn); err != nil {
		return report, err
	}
	defer e.survey.End()
	err = e.examineTables(&report)
	obstacles, _ := report.obstacles()
	report.Risk = jointRisk(obstacles)
	return report, err
}

func (e *examiner) examineTables(report *Report) error {
	rows, err := e.catalog.Query(tablesSQL)
	if err != nil {
		return err
	}
	for _, row := range rows {
		table, err := e.examineTable(row)
		if err != nil {
			return fmt.Errorf("examining %s: %w", table.Name, err)
		}
		report.add(table)
	}
	return nil
}

// examineTable takes a row of tablesSQL.
func (e *examiner) examineTable(row [][]byte) (table Table, err error) {
	table = Table{Name: string(row[1]), Writable: string(row[3]) == "t"}
	number, _ := strconv.ParseUint(string(row[0]), 10, 32)
	oid, partitioned, key, unique := uint32(number), string(row[2]) == "t", string(row[4]), string(row[5])
	if string(row[6]) == "t" {
		table.Delete, err = e.delete(oid, table.Name)
	}
	if !table.Writable {
		none := &Finding{Status: nothingToGain, Obstacles: []Obstacle{}}
		if table.Copy, table.Insert = none, none; partitioned {
			table.Upsert = none
		}
		return table, err
	}
	load := func(sql string) *Finding {
		var t trial
		if err == nil {
			t, err = e.try(oid, sql)
		}
		return e.finding(t.declines...)
	}
	table.Copy = load("COPY " + table.Name + " FROM STDIN")
	table.Insert = load("INSERT INTO " + table.Name + " VALUES (DEFAULT)")
	if key != "" {
		table.Update = load("UPDATE " + table.Name + " SET " + key + " = NULL")
	}
	if key != "" && unique != "" {
		table.OnConflict = load("INSERT INTO " + table.Name + " VALUES (DEFAULT) ON CONFLICT (" + unique + ") DO UPDATE SET " + key + " = NULL")
	}
	if err == nil && partitioned {
		table.Upsert, err = e.upsert(oid)
	}
	return table, err
}

// trial is how far a statement has got. Without a plan, only declines is set.
type trial struct {
	load     *statement.Load
	plan     *rewrite.Plan
	terms    rewrite.Terms
	declines []*reason.Decline
}

// try takes a statement through the same steps as the proxy's guard, less the lock.
func (e *examiner) try(table uint32, sql string) (trial, error) {
	s := statement.Statement{SQL: []byte(sql), Outline: statement.NextOutline([]byte(sql), e.dialect.StandardStrings)}
	load, decline := statement.ReadLoad([]statement.Statement{s}, nil, e.dialect)
	if decline != nil {
		return trial{declines: []*reason.Decline{decline}}, nil
	}
	facts, err := e.readFacts(load.Lookup, table)
	if errors.Is(err, catalog.ErrTooComplex) {
		return trial{declines: []*reason.Decline{reason.TooManyObjects.Because("")}}, nil
	}
	if err != nil {
		return trial{}, err
	}
	plan, obstacles := rewrite.Obstacles(load, facts)
	if plan == nil {
		return trial{declines: obstacles}, nil
	}
	rows, err := e.catalog.Query("SELECT " + plan.AdmitColumns())
	if err != nil {
		return trial{}, err
	}
	terms, declines := plan.Admit(rows[0], false)
	return trial{load, plan, terms, slices.Concat(e.environment, obstacles, declines)}, nil
}

func (e *examiner) readFacts(lookup catalog.Lookup, table uint32) (_ *catalog.Facts, err error) {
	lookup.Vouched, lookup.Casts = e.vouched, true // what an INSERT needs covers a COPY
	if e.facts == nil || !reflect.DeepEqual(lookup, e.lookup) {
		e.lookup = lookup
		e.facts, err = e.survey.Facts(lookup, table)
	}
	return e.facts, err
}

func (e *examiner) upsert(root uint32) (*Finding, error) {
	tree, err := catalog.PartitionTree(e.catalog, root)
	switch {
	case errors.Is(err, catalog.ErrTooManyPartitions):
		return e.finding(reason.UpsertTreeSize.Because("")), nil
	case errors.Is(err, catalog.ErrPartitionNames):
		return e.finding(reason.UpsertEncoding.Because("")), nil
	case err != nil:
		return nil, err
	}
	return e.finding(cmp.Or(upsert.JudgeNeed(tree), upsert.JudgeTable(tree))), nil
}
