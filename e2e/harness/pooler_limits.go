package harness

import (
	"slices"
	"testing"
)

// limit is what a pooler does to a case by itself, with no proxy in front of it.
type limit int

const (
	noLimit limit = iota
	// changedMeaning drops the case's Errors and Want. The proxied side must still match the pooler's own.
	changedMeaning
	// impossible skips the case: the pooler hangs, or refuses the login.
	impossible
)

var poolerLimits = []struct {
	stack  string
	limit  limit
	reason string
	tests  []string
}{
	{PgBouncer, impossible, "refuses a start-up option that it does not track", []string{
		"TestModesAndSettings/opting_out_at_start-up",
	}},
	{PgBouncer, impossible, "cannot pass on an empty search_path", []string{
		"TestKeyTypes/citext_child_of_citext_in_another_case,_with_no_search_path",
		"TestKeyTypes/citext_child_of_citext_in_another_case,_with_no_search_path,_in_a_composed_error",
	}},
	{PgBouncer, changedMeaning, "disconnects at an unknown or repeated statement name", []string{
		"TestSharingTheConnection/a_failed_Parse_leaves_the_earlier_statement",
		"TestSharingTheConnection/a_deallocated_statement_stays_gone",
		"TestInsertFailures/a_statement_name_in_use",
		"TestInsertFailures/an_unknown_statement",
	}},
	{PgBouncer, changedMeaning, "keeps its own list of statements, blind to PREPARE and to a skipped Parse", []string{
		"TestSharingTheConnection/PREPARE_takes_over_a_name",
		"TestSharingTheConnection/a_skipped_Parse_makes_no_statement",
	}},
	{PgBouncer, changedMeaning, "takes its cached statements for granted after a DEALLOCATE ALL that it cannot see", []string{
		"TestSharingTheConnection/after_a_reset_that_the_proxy_cannot_see",
	}},
	{Odyssey, changedMeaning, "keeps its own list of statements, blind to PREPARE", []string{
		"TestSharingTheConnection/PREPARE_takes_over_a_name",
		"TestNarrowRules/PREPARE_takes_the_name",
	}},
	{Odyssey, changedMeaning, "takes its cached statements for granted after a DEALLOCATE ALL that it cannot see", []string{
		"TestSharingTheConnection/after_a_reset_that_the_proxy_cannot_see",
		"TestSharingTheConnection/after_a_reset_inside_a_longer_Query",
	}},
	{Odyssey, changedMeaning, "answers a repeated Parse by itself", []string{
		"TestDDLBetweenBatches/a_batch_that_is_only_parsed,_and_runs_a_new_check",
	}},
	{Odyssey, changedMeaning, "forgets start-up options and currval", []string{
		"TestModesAndSettings/opting_out_at_start-up",
		"TestInsertDefaults/currval_and_lastval_afterwards",
	}},
	{Odyssey, changedMeaning, "forgets a role set by a function", []string{
		"TestTheGuardNeverFailsALoad/set_config_changes_the_role,_outside_BEGIN",
		"TestTheGuardNeverFailsALoad/set_config_changes_the_role,_inside_BEGIN",
		"TestTheGuardNeverFailsALoad/set_config_changes_the_role,_by_the_extended_protocol",
		"TestTheGuardNeverFailsALoad/set_config_changes_the_role,_after_a_pipelined_BEGIN",
		"TestTheGuardNeverFailsALoad/set_config_changes_the_role,_late_in_a_pipeline",
	}},
	{Odyssey, changedMeaning, "disconnects at a second COPY in one Query", []string{
		"TestMultiStatementQueries/two_COPYs",
	}},
	{Odyssey, impossible, "answers nothing before a Sync or Flush", []string{
		"TestProtocol/replies_arrive_with_no_Sync",
		"TestProtocol/a_bad_key_arrives_with_no_Sync_or_Flush",
	}},
	{Odyssey, impossible, "hangs once an error has made the server skip a Parse", []string{
		"TestSharingTheConnection/a_skipped_Parse_makes_no_statement",
		"TestProtocol/a_bad_load,_then_a_write,_under_one_Sync",
		"TestProtocol/an_error,_then_a_load,_under_one_Sync",
		"TestPipelines/a_child,_then_its_parent",
		"TestDeferredKeysAndSavepoints/a_COMMIT_that_is_skipped_keeps_the_modes",
		"TestPipelines/a_literal_statement_per_row",
		"TestDeferredKeysWaitForEveryKindOfCommit/by_the_extended_protocol",
	}},
	{Odyssey, impossible, "joins BEGIN to the next Query, and hangs if that cannot be parsed", []string{
		"TestInsertFailures/an_open_comment",
		"TestInsertFailures/an_open_string",
		"TestInsertFailures/a_stray_bracket",
		"TestInsertFailures/an_empty_RETURNING",
		"TestInsertFailures/an_unfinished_clause",
		"TestInsertFailures/an_unfinished_alias",
		"TestInsertFailures/a_syntax_error_at_the_end",
		"TestConstantsAsCopy/an_open_comment",
		"TestConstantsAsCopy/a_bad_byte",
		"TestConstantsAsCopy/a_bad_byte_in_a_comment",
	}},
}

func limitOf(t testing.TB) (limit, string) {
	for _, entry := range poolerLimits {
		if entry.stack == Stack() && slices.Contains(entry.tests, t.Name()) {
			return entry.limit, entry.reason
		}
	}
	return noLimit, ""
}

func skipIfImpossible(t testing.TB) {
	t.Helper()
	if limit, reason := limitOf(t); limit == impossible {
		t.Skip(Stack(), reason)
	}
}

// skipIfNoticeInCopy spares Odyssey a race. If the server speaks before a COPY's
// data has ended, Odyssey passes on no more of it, and waits for ever.
func skipIfNoticeInCopy(t testing.TB, direct Replies) {
	t.Helper()
	for i := 1; i < len(direct) && Stack() == Odyssey; i++ {
		if direct[i-1].Type == CopyIn && direct[i].Type == Notice {
			t.Skip(Stack(), "can hang at a notice during COPY")
		}
	}
}
