package catalog

import (
	"strconv"
	"strings"
	"time"
)

// SwitchBody is the whole body of the function through which a role that may not
// set session_replication_role can do so. One with any other body is not used.
const SwitchBody = `SELECT pg_catalog.set_config('session_replication_role', $1, true)`

// Environment is the role and settings of a connection at one moment.
type Environment struct {
	Major           int
	PID             uint32
	ReadCommitted   bool
	Serializable    bool
	ReadOnly        bool
	ReplicationRole string
	MaySetRole      bool // directly
	HasSwitch       bool // through pgsluice.set_replication_role
	HasAivenSwitch  bool
	// MayUseSet says that the SET statement is not known to be refused. No catalog
	// tells, so it is left to whoever has tried.
	MayUseSet bool
	Role      string // a hash of its name
	Preferences
	SearchPath          string // a hash of what decides how names resolve
	LimitsTempFiles     bool
	LogsStatements      bool // the server's log or an audit may get a statement's values
	LogicalSlot         bool // this database has one, so its changes may be decoded
	ClientEncoding      string
	ServerEncoding      string
	StandardStrings     bool
	ClientCheckInterval time.Duration
	StatementTimeout    time.Duration
	Planner             []string // the values of PlannerSettings
	// InvitesJIT says that the server would compile our catalog queries, which takes seconds.
	// Before 18 a plan that needs a disabled method is given a cost far above jit_above_cost.
	InvitesJIT bool

	// One of these is set, and little else, if the role may not ask the rest.
	UnreadableCatalog, RevokedFunction string
}

// PlannerSettings are turned off while keys are checked, so that the lookup
// walks the index in key order whatever the statistics say, and so that a policy
// that has come to apply raises an error and cannot hide a row.
var PlannerSettings = []string{"jit", "enable_seqscan", "enable_bitmapscan", "row_security"}

var (
	environmentSQL = Qualified(`@pg_backend_pid(), @current_setting('transaction_isolation'), @current_setting('transaction_read_only'),
		@current_setting('session_replication_role'), @current_setting('pgsluice.mode', true), @current_setting('pgsluice.notice', true),
		@hashtextextended(@concat(current_user, @current_setting('search_path'), @pg_my_temp_schema()) COLLATE @"C", 0),
		@current_setting('temp_file_limit'), @current_setting('client_encoding'), @getdatabaseencoding(),
		@current_setting('standard_conforming_strings'), @current_setting('statement_timeout'),
		@current_setting('client_connection_check_interval', true),
		@current_setting('` + strings.Join(PlannerSettings, `'), @current_setting('`) + `'),
		@hashtextextended(@concat(current_user) COLLATE @"C", 0), @has_function_privilege('@set_config(@text, @text, @bool)', 'EXECUTE'), `)

	invitesJITSQL = Qualified(`@current_setting('jit') = 'on'::@text AND 'off'::@text = ANY(ARRAY[
		@current_setting('enable_seqscan'), @current_setting('enable_nestloop'), @current_setting('enable_sort')])`)

	// Any statement may come to be slow, so any threshold counts. A setting that does not exist is NULL.
	logsStatementsSQL = Qualified(`(@current_setting('log_statement') = ANY('{mod,all}'::@text[]))
		OR (@current_setting('log_min_duration_statement') <> '-1') OR (@current_setting('auto_explain.log_min_duration', true) <> '-1')
		OR (@current_setting('log_min_duration_sample', true) <> '-1') AND (@current_setting('log_statement_sample_rate', true) <> '0')
		OR (@current_setting('log_transaction_sample_rate') <> '0')
		OR (@lower(@current_setting('pgaudit.log', true)) <> ALL('{none,""}'::@text[])) OR (@current_setting('pgaudit.role', true) <> '')`)

	// The views and pg_database are often closed to a role. These functions need neither.
	logicalSlotSQL = Qualified(`EXISTS (SELECT FROM @pg_get_replication_slots() s
		WHERE (@pg_identify_object('@pg_database'::@regclass, s.datoid, 0)).name = @current_database()::@text)`)

	// No grant lets anyone but a superuser truncate a system catalog.
	superuserSQL = Qualified(`@has_table_privilege('@pg_authid', 'TRUNCATE')`)
	mayAlterSQL  = Qualified(`@has_parameter_privilege('session_replication_role', 'SET')`)

	hasSwitchSQL = Qualified(`EXISTS (SELECT FROM @pg_proc WHERE proname = 'set_replication_role'
		AND pronamespace = (SELECT oid FROM @pg_namespace WHERE nspname = 'pgsluice') AND `+trustedSwitchSQL+`
		AND proconfig IS NULL AND prolang = 14::@oid AND prosrc = `) + Literal(SwitchBody) + `)`
)

// trustedSwitchSQL holds for a superuser's function of one text that the role may call.
// A row with an xmax may be gone, unless each statement has a new snapshot.
const trustedSwitchSQL = `proargtypes = '25'::@oidvector AND prosecdef AND provolatile = 'v'
	AND @has_table_privilege(proowner, '@pg_authid', 'TRUNCATE')
	AND @has_schema_privilege(pronamespace, 'USAGE') AND @has_function_privilege(oid, 'EXECUTE')
	AND (xmax = '0'::@xid OR @starts_with(@current_setting('transaction_isolation'), 'read '))`

// EnvironmentColumns returns the select list that ParseEnvironment reads, for a role that is not to switch.
func EnvironmentColumns(major int) string { return environmentColumns(major, "false", "false") }

// Columns is EnvironmentColumns for reading e again. Looking for a switch function
// costs more than all the rest, so it looks only for one that e may have to use.
func (e *Environment) Columns() string {
	switch {
	case e.MaySetRole:
		return EnvironmentColumns(e.Major)
	case e.HasAivenSwitch:
		return environmentColumns(e.Major, hasSwitchSQL, hasAivenSwitchSQL)
	}
	return environmentColumns(e.Major, hasSwitchSQL, "false")
}

func environmentColumns(major int, hasSwitch, hasAivenSwitch string) string {
	maySet := superuserSQL
	if major >= 15 {
		maySet = mayAlterSQL
	}
	invitesJIT := "false"
	if major < 18 {
		invitesJIT = invitesJITSQL
	}
	return environmentSQL + maySet + ", " + hasSwitch + ", " + hasAivenSwitch + ", " + invitesJIT + ", " + logicalSlotSQL + ", " + logsStatementsSQL
}

// ParseEnvironment reads the start of a row, and returns the columns after it.
func ParseEnvironment(major int, row [][]byte) (Environment, [][]byte) {
	next := func() string {
		value := string(row[0])
		row = row[1:]
		return value
	}
	pid, _ := strconv.ParseUint(next(), 10, 32)
	e := Environment{Major: major, PID: uint32(pid)}
	isolation := next()
	e.ReadCommitted, e.Serializable = strings.HasPrefix(isolation, "read "), isolation == "serializable" // READ UNCOMMITTED is READ COMMITTED
	e.ReadOnly = next() == "on"
	e.ReplicationRole = next()
	e.Preferences = readPreferences(next(), next())
	e.SearchPath, e.LimitsTempFiles = next(), next() != "-1"
	e.ClientEncoding, e.ServerEncoding = next(), next()
	e.StandardStrings = next() == "on"
	e.StatementTimeout, e.ClientCheckInterval = parseInterval(next()), parseInterval(next())
	for range PlannerSettings {
		e.Planner = append(e.Planner, next())
	}
	e.Role = next()
	if next() != "t" { // however the role switches, the check changes its settings with this
		e.RevokedFunction = "pg_catalog.set_config(text, text, bool)"
	}
	e.MaySetRole, e.HasSwitch, e.HasAivenSwitch, e.InvitesJIT = next() == "t", next() == "t", next() == "t", next() == "t"
	e.LogicalSlot, e.LogsStatements = next() == "t", next() == "t"
	return e, row
}

// ReadEnvironment asks everything, without touching a catalog or a function that is closed to the role.
func ReadEnvironment(q Querier, major int) (Environment, error) {
	rows, err := q.Query(ClosedSQL)
	if err != nil {
		return Environment{}, err
	}
	if catalog, function := string(rows[0][0]), string(rows[0][1]); catalog != "" || function != "" {
		return Environment{Major: major, UnreadableCatalog: catalog, RevokedFunction: function}, nil
	}
	if rows, err = q.Query("SELECT " + environmentColumns(major, hasSwitchSQL, "false") + ", " + hasAivenSchemaSQL); err != nil {
		return Environment{}, err
	}
	e, rest := ParseEnvironment(major, rows[0])
	if e.NeedsSet() && string(rest[0]) == "t" {
		if rows, err = q.Query("SELECT " + hasAivenSwitchSQL); err != nil {
			return Environment{}, err
		}
		e.HasAivenSwitch = string(rows[0][0]) == "t"
	}
	return e, nil
}

// JIT reports whether that setting is known to be on.
func (e *Environment) JIT() bool { return len(e.Planner) > 0 && e.Planner[0] == "on" }

// LocksByPlan reports that the plan of Postgres's own check decides which predicate locks it takes. From 19 it always uses the index.
func (e *Environment) LocksByPlan() bool { return e.Serializable && e.Major < 19 }

// NeedsSet reports whether the SET statement is the only way to switch that the role might have.
func (e *Environment) NeedsSet() bool { return !e.MaySetRole && !e.HasSwitch && !e.HasAivenSwitch }

// SetStatements switch for the rest of the transaction, and then return the setting as it stands.
// Managed services allow this through a hook, which set_config does not pass.
func SetStatements(value string) []string {
	return []string{
		"SET LOCAL session_replication_role = " + Literal(value),
		"SELECT pg_catalog.current_setting('session_replication_role')",
	}
}

// TrySet finds out whether SetStatements work, on an idle connection of the caller's own.
func TrySet(q Querier) (bool, error) {
	var rows [][][]byte
	var refusal error
	for _, sql := range append([]string{"BEGIN"}, SetStatements("replica")...) {
		if rows, refusal = q.Query(sql); refusal != nil {
			break
		}
	}
	_, err := q.Query("ROLLBACK")
	return refusal == nil && string(rows[0][0]) == "replica", err
}

// parseInterval reads a time setting as the server shows it: a whole number and its largest exact unit.
func parseInterval(text string) time.Duration {
	unit := strings.TrimLeft(text, "0123456789")
	n, _ := strconv.Atoi(strings.TrimSuffix(text, unit))
	units := map[string]time.Duration{"ms": time.Millisecond, "s": time.Second, "min": time.Minute, "h": time.Hour, "d": 24 * time.Hour}
	return time.Duration(n) * units[unit]
}
