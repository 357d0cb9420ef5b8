package catalog

// AivenSwitch is the function that Aiven's extension gives a role that may not set session_replication_role.
// Its change outlasts a commit. A rollback undoes it, and so does a call with NULL, which is a RESET.
const AivenSwitch = "aiven_extras.session_replication_role"

// aivenBody is the whole of that function. One with any other body is not used.
const aivenBody = `^\s*BEGIN\s+RETURN pg_catalog\.set_config\('session_replication_role', arg_parameter, false\);\s+END;?\s*$`

var (
	hasAivenSchemaSQL = Qualified(`@to_regnamespace('aiven_extras') IS NOT NULL`)

	// A RESET restores the setting exactly, unless the session has set it.
	hasAivenSwitchSQL = Qualified(`EXISTS (SELECT FROM @pg_proc WHERE proname = 'session_replication_role'
		AND pronamespace = @to_regnamespace('aiven_extras')::@oid AND NOT proisstrict AND `+trustedSwitchSQL+`
		AND prolang = (SELECT oid FROM @pg_language WHERE lanname = 'plpgsql')
		AND (@cardinality(proconfig) = 1) AND @starts_with(proconfig[1], 'search_path=') AND prosrc OPERATOR(@~) `) + Literal(aivenBody) + Qualified(`)
		AND EXISTS (SELECT FROM @pg_show_all_settings() WHERE name = 'session_replication_role' AND source <> 'session' AND setting = reset_val)`)
)
