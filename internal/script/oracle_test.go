//go:build cgo

package script

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	pgquery "github.com/pganalyze/pg_query_go/v6"
	"pgregory.net/rapid"

	"pgsluice/internal/seeded"
)

var statements = []string{
	"BEGIN", "start transaction read write", "COMMIT AND CHAIN", "END WORK", "ROLLBACK", "abort transaction",
	"ROLLBACK TO s", "ROLLBACK WORK TO SAVEPOINT s", "SAVEPOINT commit", "RELEASE s",
	"PREPARE TRANSACTION 'a;b'", "PREPARE transaction AS SELECT 1", "COMMIT PREPARED 'a'", "ROLLBACK PREPARED 'a'",
	"SET CONSTRAINTS ALL IMMEDIATE", `SET CONSTRAINTS s.all, "B", deferred DEFERRED`, "SET constraints = 1", "RESET ALL", "SET LOCAL ROLE r",
	"SET CONSTRAINTS ALL DEFERRED", "CLOSE ALL", "ALTER TABLE t ADD n int", "DROP TABLE t CASCADE", "GRANT ALL ON t TO r",
	"DO $$ BEGIN COMMIT; END $$", "CALL p(';')", `EXECUTE "P" (1)`, "COPY t FROM STDIN (FREEZE)", `COPY t FROM STDIN ("freeze")`, "COPY (SELECT 1) TO STDOUT",
	"CREATE RULE r AS ON INSERT TO t DO (DELETE FROM a; DELETE FROM b)",
	"CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END",
	"SELECT CASE WHEN true THEN ';' END, E'\\';', $a$;$$$a$ AS \";\"", "(SELECT 1)", "INSERT INTO t VALUES (1) /* ; /* ; */ ; */",
}

func TestTheSplitterAgreesWithPostgres(t *testing.T) {
	separator := rapid.SampledFrom([]string{";", " ; ", ";;", "; -- COMMIT;\n", "/**/;"})
	seeded.Check(t, 2000, func(t *rapid.T) {
		var sql string
		for _, statement := range rapid.SliceOfN(rapid.SampledFrom(statements), 1, 5).Draw(t, "statements") {
			sql += statement + separator.Draw(t, "separator")
		}
		if !compareWithOracle(t, sql) {
			t.Fatalf("Postgres refuses %q", sql)
		}
	})
}

func FuzzSplitter(f *testing.F) {
	for _, statement := range statements {
		f.Add(statement + "; COMMIT")
	}
	f.Fuzz(func(t *testing.T, sql string) { compareWithOracle(t, sql) })
}

// compareWithOracle reports false for a Query of which Postgres would run nothing.
func compareWithOracle(t rapid.TB, sql string) bool {
	if !utf8.ValidString(sql) || strings.Contains(sql, "\x00") {
		return false
	}
	tree, err := pgquery.Parse(sql)
	if err != nil {
		return false
	}
	from := 0
	for i, want := range tree.GetStmts() {
		got, ok := Next([]byte(sql), from, true)
		if ok && got.Kind == Unreadable {
			return true
		}
		end := len(sql)
		if want.GetStmtLen() > 0 {
			end = int(want.GetStmtLocation()+want.GetStmtLen()) + len(";")
		}
		if !ok || got.End != end {
			t.Fatalf("%q: statement %d ends at %d, want %d", sql, i, got.End, end)
		}
		if !agrees(got, want.GetStmt()) || len(tree.GetStmts()) == 1 && Only([]byte(sql), true, true).Kind == Plain && got.Kind != Plain && got.Kind != Other {
			t.Fatalf("%q: statement %d is read as %+v, but is %v", sql, i, got, want.GetStmt())
		}
		from = got.End
	}
	if got, ok := Next([]byte(sql), from, true); ok && got.Kind != Unreadable {
		t.Fatalf("%q: Postgres has no statement %+v", sql, got)
	}
	return true
}

var transactionKinds = map[pgquery.TransactionStmtKind]Kind{
	pgquery.TransactionStmtKind_TRANS_STMT_BEGIN:             Begin,
	pgquery.TransactionStmtKind_TRANS_STMT_START:             Begin,
	pgquery.TransactionStmtKind_TRANS_STMT_COMMIT:            Commit,
	pgquery.TransactionStmtKind_TRANS_STMT_PREPARE:           Commit,
	pgquery.TransactionStmtKind_TRANS_STMT_ROLLBACK:          Rollback,
	pgquery.TransactionStmtKind_TRANS_STMT_ROLLBACK_TO:       RollbackTo,
	pgquery.TransactionStmtKind_TRANS_STMT_SAVEPOINT:         Savepoint,
	pgquery.TransactionStmtKind_TRANS_STMT_RELEASE:           Savepoint,
	pgquery.TransactionStmtKind_TRANS_STMT_COMMIT_PREPARED:   Other,
	pgquery.TransactionStmtKind_TRANS_STMT_ROLLBACK_PREPARED: Other,
}

func agrees(got Statement, want *pgquery.Node) bool {
	switch node := want.GetNode().(type) {
	case *pgquery.Node_TransactionStmt:
		return got.Kind == transactionKinds[node.TransactionStmt.GetKind()]
	case *pgquery.Node_ConstraintsSetStmt:
		if node.ConstraintsSetStmt.GetConstraints() != nil {
			return got.Kind == SomeConstraints
		}
		return got.Kind == map[bool]Kind{true: AllDeferred, false: AllImmediate}[node.ConstraintsSetStmt.GetDeferred()]
	case *pgquery.Node_ExecuteStmt:
		return got.Kind == Execute && slices.Equal(got.Names, []string{node.ExecuteStmt.GetName()})
	case *pgquery.Node_CopyStmt:
		freezes := func(option *pgquery.Node) bool { return option.GetDefElem().GetDefname() == "freeze" }
		return got.Kind == Other || got.Kind == Plain && !slices.ContainsFunc(node.CopyStmt.GetOptions(), freezes)
	case *pgquery.Node_VariableSetStmt:
		set := node.VariableSetStmt
		if set.GetKind() == pgquery.VariableSetKind_VAR_RESET_ALL || set.GetName() == "session_replication_role" {
			return got.Kind == TriggersOn
		}
		return got.Kind == Other
	case *pgquery.Node_SelectStmt, *pgquery.Node_InsertStmt, *pgquery.Node_UpdateStmt, *pgquery.Node_DeleteStmt, *pgquery.Node_MergeStmt,
		*pgquery.Node_VariableShowStmt, *pgquery.Node_ExplainStmt, *pgquery.Node_DeclareCursorStmt, *pgquery.Node_FetchStmt,
		*pgquery.Node_ClosePortalStmt, *pgquery.Node_PrepareStmt, *pgquery.Node_DeallocateStmt, *pgquery.Node_LockStmt,
		*pgquery.Node_NotifyStmt, *pgquery.Node_ListenStmt, *pgquery.Node_UnlistenStmt, *pgquery.Node_VacuumStmt:
		return got.Kind == Plain || got.Kind == Other
	}
	return got.Kind == Define || got.Kind == Other || got.Kind == SomeConstraints || got.Kind == TriggersOn
}
