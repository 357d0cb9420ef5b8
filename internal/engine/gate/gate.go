// Package gate says what must happen before a client's message may reach the
// server. Its two tables and the engine's Bracket.Run are the safety argument:
// no statement but an admitted batch runs with triggers off, and no commit
// passes a key that is neither proved nor in Postgres's own hands.
//
// It is pure. internal/bulk names each message, and internal/engine takes the steps.
package gate

// Triggers is what the bracket has done to the transaction's triggers.
type Triggers uint8

const (
	// On has nothing of the proxy's in force.
	On Triggers = iota
	// InBracket has stored rows, or may have, whose check is not over.
	InBracket
	// Standing is between two batches of a run: every key is proved, and triggers are still off.
	Standing
	// Parsed is Standing after the Parse of a string constant, which DDL could have made run a domain's check.
	Parsed
	// Resting has triggers on, and still trusts what the run has admitted and proved.
	Resting
	// Vetting is Resting after the Parse of a statement that the guard has yet to see.
	Vetting

	triggerStates
)

// Keys is what the transaction's loads have left of their deferrable keys.
type Keys uint8

const (
	// NoKeys has nothing kept.
	NoKeys Keys = iota
	// Proved keys, or some of them, seemed immediate, so their parents are locked. A function may have deferred them unseen.
	Proved
	// Owed keys are deferred, and have not been looked up.
	Owed

	keyStates
)

// State is all that decides what a message needs.
type State struct {
	Triggers Triggers
	Keys     Keys
	// InBlock says that the keys belong to a transaction block, which no Sync commits.
	InBlock bool
	// Undoable says that a savepoint was made after a load. A rollback to it keeps the rows, and undoes a later proof or hand-back.
	Undoable bool
}

// Message is a class of the client's messages. A Query of several statements takes that of its most demanding.
type Message uint8

const (
	// Inert runs no code: Close, Terminate, and the Describe of a statement just parsed.
	Inert Message = iota
	Flush
	Sync
	// BatchParse is the Parse of a batch that the run has admitted, and ConstantParse that of one with a string constant.
	BatchParse
	ConstantParse
	OtherParse
	// Preparation runs no statement, but may run code: any other Describe or Bind, and COPY data.
	Preparation
	// Batch is a load that the standing bracket is about to take. ParsedBatch is the one that was parsed last.
	Batch
	ParsedBatch
	// Plain is a statement on the short list: a query, DML, a savepoint command,
	// ROLLBACK, ANALYZE, or plain DDL that names nothing involved.
	Plain
	// Defer is SET CONSTRAINTS ALL DEFERRED. A later hand-back would queue checks that Postgres has made already.
	Defer
	// Due starts by making Postgres check its deferred keys: a commit, or SET CONSTRAINTS ALL IMMEDIATE.
	Due
	// Other is every other statement, any that could not be read, and a Query that is Due part of the way through.
	Other
	// BlindCommit is a Query that may roll back to a savepoint and then commit, with no moment between for the proxy.
	BlindCommit

	messages
)

// Steps are what must happen before a message passes, in the order of their values. None means that it passes as it is.
type Steps uint8

const (
	// HangUp ends the connection, and so the transaction.
	HangUp Steps = 1 << iota
	// ConfirmParse takes the fingerprint that a parsed constant is owed.
	ConfirmParse
	// SwitchBack turns triggers on, and takes that fingerprint too.
	SwitchBack
	// EndRun forgets what the run has admitted and proved.
	EndRun
	// Refuse fails the message, and the transaction with it.
	Refuse
	// Prove looks up the kept keys. On any miss or doubt it does as HandBack.
	Prove
	// HandBack has Postgres queue its own check for every row whose keys were kept.
	HandBack

	pass  Steps = 0
	leave       = SwitchBack | EndRun
)

// Every statement but a batch is alike to the triggers, so Plain stands for them all.
var forTriggers = [triggerStates][Plain + 1]Steps{
	//          Inert, Flush, Sync, BatchParse, ConstantParse, OtherParse, Preparation, Batch, ParsedBatch, Plain
	On:        {},
	InBracket: {pass, pass, HangUp, HangUp, HangUp, HangUp, HangUp, HangUp, HangUp, HangUp},
	Standing:  {pass, pass, pass, pass, pass, SwitchBack, leave, pass, pass, leave},
	Parsed:    {pass, ConfirmParse, ConfirmParse, pass, SwitchBack, SwitchBack, leave, pass, pass, leave},
	Resting:   {pass, pass, pass, pass, pass, pass, EndRun, pass, pass, EndRun},
	Vetting:   {pass, pass, pass, EndRun, EndRun, EndRun, EndRun, EndRun, pass, EndRun},
}

var forKeys = [keyStates][messages]Steps{
	NoKeys: {},
	Proved: {Due: Prove, Other: HandBack, BlindCommit: HandBack, Defer: HandBack},
	Owed:   {Due: Prove, Other: HandBack, BlindCommit: HandBack},
}

// Before returns the steps that a message needs. endsBatch says that it is answered
// with ReadyForQuery, and so commits any transaction but a block: a Sync, a Query or a FunctionCall.
func (s State) Before(m Message, endsBatch bool) Steps {
	steps := forTriggers[s.Triggers][min(m, Plain)]
	switch {
	case s.Keys != NoKeys && s.Undoable && m == BlindCommit:
		return steps | Refuse
	case !s.InBlock && m == Sync:
		m = Due
	case !s.InBlock && endsBatch && m != Due:
		m = Other
	}
	return steps | forKeys[s.Keys][m]
}

// After returns the state once a message's steps are taken.
func (t Triggers) After(m Message) Triggers {
	steps := forTriggers[t][min(m, Plain)]
	switch {
	case t == On || steps&EndRun != 0:
		return On
	case m == OtherParse || steps&SwitchBack != 0:
		return Vetting
	case steps&ConfirmParse != 0:
		return Standing
	case t == Standing && m == ConstantParse:
		return Parsed
	case t == Vetting && m == ParsedBatch:
		return Resting
	}
	return t
}

// Off reports whether triggers are off between two batches.
func (t Triggers) Off() bool { return t == Standing || t == Parsed }

// Forbids is the last look at a message on its way out. It catches one that has not had its steps.
func (t Triggers) Forbids(m Message) bool {
	return forTriggers[t][min(m, Plain)]&(HangUp|SwitchBack) != 0
}
