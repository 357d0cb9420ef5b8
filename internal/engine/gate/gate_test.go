package gate

import "testing"

// everyCase visits each state with each message.
func everyCase(visit func(s State, m Message, endsBatch bool)) {
	for t := range triggerStates {
		for k := range keyStates {
			for m := range messages {
				for bits := range 8 {
					endsBatch := bits&4 != 0
					if m == Sync && !endsBatch || m != Sync && m < Batch && endsBatch {
						continue
					}
					visit(State{Triggers: t, Keys: k, InBlock: bits&1 != 0, Undoable: bits&2 != 0}, m, endsBatch)
				}
			}
		}
	}
}

func always(t *testing.T, holds func(s State, m Message, endsBatch bool, steps Steps) bool) {
	t.Helper()
	everyCase(func(s State, m Message, endsBatch bool) {
		if steps := s.Before(m, endsBatch); !holds(s, m, endsBatch, steps) {
			t.Errorf("%+v, message %d, ends its batch %t: steps %07b", s, m, endsBatch, steps)
		}
	})
}

func TestNothingThatRunsPassesAnOpenBracket(t *testing.T) {
	always(t, func(s State, m Message, _ bool, steps Steps) bool {
		return s.Triggers != InBracket || m == Inert || m == Flush || steps&HangUp != 0 && s.Triggers.Forbids(m)
	})
}

func TestOnlyABatchRunsWithTriggersOff(t *testing.T) {
	harmless := map[Message]bool{Inert: true, Flush: true, Sync: true, BatchParse: true, ConstantParse: true, Batch: true, ParsedBatch: true}
	always(t, func(s State, m Message, _ bool, steps Steps) bool {
		return !s.Triggers.Off() || harmless[m] || steps&SwitchBack != 0 && s.Triggers.Forbids(m) && !s.Triggers.After(m).Off()
	})
}

func TestAParsedConstantIsConfirmedBeforeTheClientCanPause(t *testing.T) {
	always(t, func(s State, m Message, _ bool, steps Steps) bool {
		return s.Triggers != Parsed || m != Sync && m != Flush || steps&ConfirmParse != 0
	})
}

func TestARunOutlivesNoOtherStatement(t *testing.T) {
	always(t, func(s State, m Message, _ bool, _ Steps) bool {
		return s.Triggers == InBracket || m != Preparation && m < Plain || s.Triggers.After(m) == On
	})
	for _, run := range []Triggers{Standing, Parsed, Resting} {
		vetting := run.After(OtherParse)
		for _, m := range []Message{BatchParse, ConstantParse, OtherParse, Batch} {
			if vetting.After(m) != On {
				t.Errorf("state %d trusts its run after an unvetted Parse and message %d", run, m)
			}
		}
	}
}

func TestNoCommitPassesKeptKeys(t *testing.T) {
	always(t, func(s State, m Message, endsBatch bool, steps Steps) bool {
		mayCommit := m >= Due || endsBatch && !s.InBlock
		return s.Keys == NoKeys || !mayCommit || steps&(Prove|HandBack|Refuse) != 0
	})
}

func TestAProofIsOnlyMadeJustBeforeItIsDue(t *testing.T) {
	always(t, func(s State, m Message, _ bool, steps Steps) bool {
		return steps&Prove == 0 || m == Due || m == Sync && !s.InBlock
	})
}

func TestOnlyABlindCommitAfterASavepointIsRefused(t *testing.T) {
	always(t, func(s State, m Message, _ bool, steps Steps) bool {
		return steps&Refuse != 0 == (s.Keys != NoKeys && s.Undoable && m == BlindCommit)
	})
}

func TestOwedKeysWaitOnlyAcrossTheShortList(t *testing.T) {
	always(t, func(s State, m Message, _ bool, steps Steps) bool {
		return s.Keys != Owed || !s.InBlock || steps&(Prove|HandBack|Refuse) == 0 == (m <= Defer)
	})
}

func TestAnUntouchedConnectionPassesEverything(t *testing.T) {
	always(t, func(s State, _ Message, _ bool, steps Steps) bool {
		return s.Triggers != On || s.Keys != NoKeys || steps == 0
	})
}
