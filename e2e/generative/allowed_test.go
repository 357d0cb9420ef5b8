package generative

import (
	"fmt"
	"slices"
	"strings"

	"pgsluice/e2e/harness"
)

const (
	foreignKeyViolation = "23503"
	featureNotSupported = "0A000"
	objectInUse         = "55006"
)

// difference returns how the replies to a step differ beyond what the manual allows, or "".
func difference(s step, direct, proxied harness.Replies) string {
	if s.pipeline && s.severalFaults && reportsALaterFault(direct, proxied) {
		return harness.Diff(direct.OfType(harness.Ready).Lines(), proxied.OfType(harness.Ready).Lines())
	}
	composed := slices.ContainsFunc(proxied, func(r harness.Reply) bool {
		return r.Type == harness.Error && r.Fields.Code == foreignKeyViolation && r.Fields.Line == 0
	})
	return harness.Diff(transcript(s, direct, composed), transcript(s, proxied, composed))
}

// reportsALaterFault: of two faulty rows in a pipeline, the bad key can go unreported if the later
// row fails for another reason before the keys are checked.
func reportsALaterFault(direct, proxied harness.Replies) bool {
	return slices.Equal(direct.Errors(), []string{foreignKeyViolation}) && len(proxied.Errors()) == 1 &&
		proxied.Errors()[0] != foreignKeyViolation && len(proxied.Tags()) > len(direct.Tags())
}

// refusedBlindCommit reports the proxy's refusal of a whole Query, of which nothing has run.
func refusedBlindCommit(proxied harness.Replies) bool {
	return slices.Equal(proxied.Errors(), []string{featureNotSupported}) && proxied.Tags() == nil &&
		strings.HasPrefix(proxied.OfType(harness.Error)[0].Fields.Message, "pgsluice:")
}

// nothingWasOwed reports DDL that Postgres refuses for pending checks, where those are of NULL keys or a DELETE has had its probe already.
func nothingWasOwed(direct, proxied harness.Replies, episode harness.Checks, deleted bool) bool {
	return slices.Equal(direct.Errors(), []string{objectInUse}) && len(proxied.Errors()) == 0 && episode.HandBacks == 0 && (episode.Lookups == 0 || deleted)
}

// checkedAtHandBack reports DDL that only Postgres's own run has checks pending for. A rollback makes those pending again, but does
// not restore a mode that was set under an exception handler, so the proxy's next hand-back is checked at once.
func checkedAtHandBack(earlier []step, episode int, direct, proxied harness.Replies) bool {
	outlastsRollback := func(s step) bool {
		return s.episode == episode && strings.Contains(s.text, "IMMEDIATE; EXCEPTION")
	}
	return slices.Equal(direct.Errors(), []string{objectInUse}) && len(proxied.Errors()) == 0 && slices.ContainsFunc(earlier, outlastsRollback)
}

// transcript leaves out what may differ.
func transcript(s step, replies harness.Replies, composed bool) []string {
	lines := replies.Lines()
	cutShort := len(replies.OfType(harness.Suspended)) > 0
	for i, reply := range replies {
		if reply.Type == harness.DataRow && s.anyOrder && cutShort {
			lines[i] = "DataRow" // rows that were handed back are stored in another order
		}
		if reply.Type != harness.Error {
			continue
		}
		fields := *reply.Fields
		switch fields.Code {
		case serializationFailure: // it may be raised during the proxy's check
			fields.Where, fields.File, fields.Routine, fields.Line = "", "", "", 0
		case foreignKeyViolation:
			if composed {
				fields.Where, fields.Line = "", 0
			}
			if s.severalFaults {
				end, _, _ := strings.Cut(fields.Message, " on table") // "insert or update", or "update or delete"
				fields.Message, fields.Detail, fields.TableName, fields.ConstraintName, fields.Routine, fields.Line = end, "", "", "", "", 0
			}
			if s.severalFaults && s.eitherEnd {
				fields.Message = ""
			}
		default:
			continue
		}
		lines[i] = fmt.Sprintf("%+v", fields)
	}
	if s.anyOrder {
		sortEachResult(lines)
	}
	return lines
}

func sortEachResult(lines []string) {
	start := 0
	for i, line := range lines {
		if !strings.HasPrefix(line, "DataRow") {
			slices.Sort(lines[start:i])
			start = i + 1
		}
	}
}
