package rewrite

import (
	"fmt"

	"pgsluice/internal/catalog"
	"pgsluice/rewrite/reason"
	"pgsluice/rewrite/statement"
)

// SwitchSQL installs the function that stands in for GRANT SET on 12 to 14. A
// superuser runs it once per database, then grants USAGE on the schema and EXECUTE.
const SwitchSQL = `CREATE SCHEMA IF NOT EXISTS pgsluice;
CREATE OR REPLACE FUNCTION pgsluice.set_replication_role(text) RETURNS text LANGUAGE sql SECURITY DEFINER
  AS $$` + catalog.SwitchBody + `$$;
REVOKE ALL ON FUNCTION pgsluice.set_replication_role(text) FROM PUBLIC;`

// AdmitVersion declines a major whose triggers and catalogs the rules were not written for.
func AdmitVersion(major int) *reason.Decline {
	if major < 12 || major > 19 {
		return reason.ServerVersion.Because(fmt.Sprint("it is ", major))
	}
	return nil
}

func closedCatalog(e catalog.Environment) *reason.Decline {
	switch {
	case e.UnreadableCatalog != "":
		return &reason.Decline{
			Detail: e.UnreadableCatalog, SQL: "GRANT SELECT ON " + e.UnreadableCatalog + " TO " + reason.Grantee + ";",
			Risk: "The role can read that catalog, as every role can by default.",
		}
	case e.RevokedFunction != "":
		return &reason.Decline{
			Detail: e.RevokedFunction, SQL: "GRANT EXECUTE ON FUNCTION " + e.RevokedFunction + " TO " + reason.Grantee + ";",
			Risk: "The role can call that function, as every role can by default.",
		}
	}
	return nil
}

func cannotSwitch(e catalog.Environment) *reason.Decline {
	if !e.NeedsSet() || e.MayUseSet {
		return nil
	}
	finding := &reason.Decline{
		SQL:  "GRANT SET ON PARAMETER session_replication_role TO " + reason.Grantee + ";",
		Risk: "The role can then skip triggers and foreign-key checks on its own, in every table that it can write.",
	}
	if e.Major < 15 {
		finding.SQL = SwitchSQL + "\nGRANT USAGE ON SCHEMA pgsluice TO " + reason.Grantee +
			";\nGRANT EXECUTE ON FUNCTION pgsluice.set_replication_role(text) TO " + reason.Grantee + ";"
	}
	return finding
}

// AdmitSize declines a load whose hidden RETURNING might be too much for the server.
func AdmitSize(l *statement.Load, e catalog.Environment) *reason.Decline {
	if l.Verb != statement.Copy && l.Unbounded && e.LimitsTempFiles {
		return reason.TempFileLimit.Because("")
	}
	return nil
}

// SwitchStatements set session_replication_role in a way that a rollback undoes. Their last row is the setting as it then stands.
// Nothing may commit until it has been set back to the Environment's.
func SwitchStatements(e *catalog.Environment, value string) []string {
	switch {
	case e.MaySetRole:
		return []string{"SELECT " + SetCall("session_replication_role", value)}
	case e.HasSwitch:
		return []string{"SELECT pgsluice.set_replication_role(" + catalog.Literal(value) + "::pg_catalog.text)"}
	case e.HasAivenSwitch && value == e.ReplicationRole:
		return []string{"SELECT " + catalog.AivenSwitch + "(NULL::pg_catalog.text)"}
	case e.HasAivenSwitch:
		return []string{"SELECT " + catalog.AivenSwitch + "(" + catalog.Literal(value) + "::pg_catalog.text)"}
	}
	return catalog.SetStatements(value)
}

// SetCall returns the expression that changes a setting for the rest of the transaction.
func SetCall(name, value string) string {
	return "pg_catalog.set_config('" + name + "', " + catalog.Literal(value) + ", true)"
}
