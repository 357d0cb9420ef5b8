package bulk

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"
	"strconv"
	"unicode/utf8"

	"pgsluice/internal/engine"
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/engine/gate"
	"pgsluice/internal/keyset"
	"pgsluice/internal/link"
	"pgsluice/internal/script"
	"pgsluice/internal/session"
	"pgsluice/internal/sqlcode"
	"pgsluice/internal/sqlscan"
	"pgsluice/internal/wire"
	"pgsluice/rewrite/statement"
)

// A script is a Query of several statements. Inside a transaction block it can
// be sent as several Queries, so that a load gets a bracket of its own, and
// deferred keys are checked just before its COMMIT.

// maxScriptStatements bounds the statements that are looked at.
const maxScriptStatements = 100_000

// interceptScript runs a script in pieces, if that is of use and changes nothing.
func (c *connection) interceptScript(h wire.Header) (handled bool, err error) {
	s := c.session
	settings := s.Settings()
	body, whole, err := s.Inspect(h)
	sql, _, _ := wire.CutString(body)
	if err != nil || !whole || !statement.IsScript(sql) {
		return false, err
	}
	statements := make([]script.Statement, 0, 16) // on the stack, for most scripts
	for st, ok := script.Next(sql, 0, settings.StandardStrings); ok; st, ok = script.Next(sql, st.End, settings.StandardStrings) {
		if statements = append(statements, st); len(statements) > maxScriptStatements {
			return false, nil
		}
	}
	cuts := c.cutScript(sql, statements)
	unicode := dialectOf(settings).Unicode()
	if len(cuts) == 0 || len(sql)+wire.HeaderSize+1 != h.Size || c.mustNotWait() || !script.Separable(sql, statements, cuts[0]) ||
		unicode && !utf8.Valid(sql) || !unicode && !statement.IsASCII(sql) {
		return false, nil
	}
	state, err := s.Server.Wait()
	if err != nil || state.Skipping || state.Blind || state.CopyIn || state.Executed || *s.Settings() != *settings {
		return false, err
	}
	r := &scriptRun{conn: c, session: s, sql: sql, opensBlock: !state.InBlock}
	r.rollsBack = statements[0].Kind == script.RollbackTo && !script.IsBareCommit(sql[cuts[0]:])
	if r.implicit = !state.InBlock && statements[0].Kind != script.Begin; r.implicit && slices.ContainsFunc(statements, controlsTransaction) {
		return false, nil
	}
	if slices.ContainsFunc(statements, func(st script.Statement) bool { return !controlsTransaction(st) }) {
		if seen, err := c.cutMayBeSeen(h, sql, statements, cuts[0], state); seen || err != nil {
			return unlessAnswered(false, err)
		}
	}
	return true, errors.Join(r.run(append(cuts, len(sql))), s.Client.Skip(h), s.Output.Flush())
}

// cutMayBeSeen reports that some code may record current_query(), as audit triggers do, or catch a cancel, which the next piece would get again.
func (c *connection) cutMayBeSeen(h wire.Header, sql []byte, statements []script.Statement, firstCut int, state link.State) (seen bool, err error) {
	mustComeFirst := func(word string) bool { return sqlscan.ContainsFold(sql[:firstCut], word) } // the question takes the snapshot
	catches := func(st script.Statement) bool {
		return st.Kind != script.Plain && sqlcode.CatchesCancel.Match(sql[st.Start:st.End])
	}
	if state.InBlock && slices.ContainsFunc([]string{"transaction", "isolation", "write", "deferrable", "lock"}, mustComeFirst) ||
		sqlscan.ContainsFold(sql, "current_query") || sqlscan.ContainsFold(sql, "pg_stat_activity") || slices.ContainsFunc(statements, catches) {
		return true, nil
	}
	if handled, err := c.gate.admitAs(h, gate.Preparation); handled || err != nil {
		return true, cmp.Or(err, errAnswered)
	}
	l, seen := &load{header: h, whole: true, several: true, query: c.session.IdentifyQuery(sql)}, true
	err = c.inquire(l, func(_ *load, q *engine.Inquiry) (err error) {
		seen, err = q.SeesCuts()
		return err
	})
	if err == nil {
		c.endQuestions(l)
		_, err = c.session.Server.Wait()
	}
	return seen, err
}

func controlsTransaction(st script.Statement) bool {
	return slices.Contains([]script.Kind{script.Begin, script.Commit, script.Rollback, script.RollbackTo, script.Savepoint}, st.Kind)
}

// cutScript returns the offsets at which to cut. All from the end of the first
// transaction stays in one piece, so nothing commits before the whole text is parsed.
func (c *connection) cutScript(sql []byte, statements []script.Statement) (cuts []int) {
	var wanted []int // the statements to cut before
	keepsKeys := c.engine.KeepsKeys()
	mayHandBack := func(st script.Statement) bool {
		return st.Kind != script.Commit && c.gate.classifier.messageOf(st) != gate.Plain
	}
	for i := 0; i < len(statements); {
		kind := statements[i].Kind
		if keepsKeys && (kind == script.Commit || kind == script.AllImmediate) {
			wanted = append(wanted, i)
		}
		if i == 0 && keepsKeys && kind == script.RollbackTo && slices.ContainsFunc(statements[1:], mayHandBack) && script.Separable(sql, statements, statements[i].End) {
			wanted = append(wanted, i+1) // it would undo that
		}
		if kind == script.Commit || kind == script.Rollback {
			break
		}
		count, large := c.loadAt(sql, statements[i:])
		if large {
			wanted, keepsKeys = append(wanted, i, i+count), true
		}
		i += count
	}
	if wanted == nil {
		return nil
	}
	limit := script.CutLimit(sql, statements)
	if statements[0].Kind == script.RollbackTo && c.engine.KeepsKeys() { // the rest is then parsed first
		limit = len(statements)
	}
	for _, i := range slices.Compact(wanted) {
		if i > 0 && i < len(statements) && (i <= limit || script.IsBareCommit(sql[statements[i].Start:])) {
			cuts = append(cuts, statements[i].Start)
		}
	}
	return cuts
}

// loadAt reports how many of the statements belong with the first, and whether they may be a load worth a bracket.
func (c *connection) loadAt(sql []byte, statements []script.Statement) (count int, large bool) {
	standardStrings := c.session.Settings().StandardStrings
	text := func(i int) []byte { return sql[statements[i].Start:statements[i].End] }
	first := statement.NextOutline(text(0), standardStrings)
	switch {
	case first.Verb == statement.NotALoad || c.config.Observe:
		return 1, false
	case first.Rows == statement.UnknownRows:
		return 1, c.mayPay(text(0), &first, first.Rows)
	}
	rows := first.Rows
	for count = 1; count < len(statements); count++ {
		o := statement.NextOutline(text(count), standardStrings)
		if o.Verb != statement.Insert || o.Rows < 0 || !bytes.Equal(o.Table(text(count)), first.Table(text(0))) {
			break
		}
		rows += o.Rows
	}
	return count, !c.eachIsSmall(count, rows) && c.mayPay(text(0), &first, rows)
}

// scriptRun holds back the replies to a script's pieces, since a syntax error in any of them replaces all.
type scriptRun struct {
	conn       *connection
	session    *session.Session
	sql        []byte
	opensBlock bool // the connection was outside a block
	implicit   bool // and the script has no BEGIN, so the block is ours
	rollsBack  bool // it starts with ROLLBACK TO, and a later piece may have a syntax error

	replies *keyset.Spool // the link writes to it, so it is read only inside Undisturbed
	// answers are the spans of replies that belong to each piece sent.
	answers  []answer
	seen     int64 // the end of the last
	failure  wire.Report
	reported []string // the names of parameters. From 14 the server reports only what a whole Query has changed.
	restored [][]byte // before 14, the reports that follow the error
}

type answer struct {
	from, to int64
	shift    int // how many characters of the script come before the piece
	lastTag  int64
}

func (r *scriptRun) run(ends []int) error {
	s := r.session
	parameters := s.Parameters()
	r.replies, r.conn.inScript = keyset.NewSpool(r.conn.config.Budget), true
	defer func() { r.conn.inScript = false }()
	if err := s.Output.Divert(r.replies); err != nil {
		return err
	}
	err := r.sendPieces(ends)
	err = errors.Join(err, s.Output.Divert(nil))
	defer r.replies.Close()
	for i := 0; i < len(r.answers) && err == nil; i++ {
		err = r.replay(r.answers[i])
	}
	if r.failure != nil {
		s.Output.Emit(wire.ErrorResponse, r.failure)
	}
	for _, body := range r.restored {
		s.Output.Emit(wire.ParameterStatus, body)
	}
	if err == nil { // settings that our ROLLBACK has restored, and notifications
		err = r.replay(answer{from: r.seen, to: r.replies.Len()})
	}
	for _, name := range r.reported {
		if value := s.Parameters()[name]; value != parameters[name] {
			s.Output.Emit(wire.ParameterStatus, []byte(name+"\x00"+value+"\x00"))
		}
	}
	s.Output.Emit(wire.ReadyForQuery, []byte{s.Server.State().Status})
	return err
}

func (r *scriptRun) sendPieces(ends []int) error {
	s := r.session
	if r.implicit {
		var begin session.Result
		s.Server.Send(wire.Query, link.Route{Handler: &begin}, []byte("BEGIN\x00"))
		if _, err := s.Server.Wait(); err != nil || begin.Failure != nil { // as by a cancel
			r.failure = begin.Failure
			return cmp.Or(err, leaveBlock(s))
		}
	}
	if r.rollsBack { // nothing undoes that, but it undoes the failure that asking costs
		if _, err := r.conn.gate.admitAs(wire.Header{}, gate.Plain); err != nil {
			return err
		}
		var err error
		if r.failure, err = r.conn.syntaxError(r.sql); r.failure != nil || err != nil {
			dropUnnamed(s)
			s.Server.Send(wire.Sync, driver.Ignore)
			return err
		}
	}
	start, shift := 0, 0
	for _, end := range ends {
		if err := r.send(r.sql[start:end], shift); err != nil {
			return err
		}
		if r.failure == nil && end < len(r.sql) && s.Turns.TakeCancel() { // the server drops one that comes between two pieces
			r.failure = wire.Cancelled
			if err := r.conn.engine.SkipToSync(); err != nil {
				return err
			}
			s.Server.Send(wire.Sync, driver.Ignore)
			if _, err := r.conn.gate.admitAs(wire.Header{}, gate.Plain); err != nil { // a standing bracket would refuse our ROLLBACK
				return err
			}
		}
		if r.failure != nil {
			last := r.answers[len(r.answers)-1] // a deferred check fails before its piece is sent
			return r.fail(ends[0], end < len(r.sql) || last.lastTag == last.to)
		}
		start, shift = end, shift+utf8.RuneCount(r.sql[start:end])
	}
	if !r.implicit {
		return nil
	}
	if err := r.send([]byte("COMMIT"), 0); err != nil {
		return err
	}
	// A Query's last tag follows its commit, in place of ours.
	n := len(r.answers)
	last, commit := r.answers[n-2], r.answers[n-1]
	r.answers[n-2].to, r.answers[n-1].to = last.lastTag, commit.lastTag
	if r.failure == nil {
		r.answers = append(r.answers, answer{from: last.lastTag, to: last.to}, answer{from: commit.lastTag + int64(wire.HeaderSize+len("COMMIT\x00")), to: commit.to})
	}
	return leaveBlock(s)
}

// send runs one piece as if the client had sent it, and looks through its replies.
func (r *scriptRun) send(piece []byte, shift int) error {
	s := r.session
	a := answer{from: r.seen, shift: shift}
	if err := s.Dispatch(slices.Concat(wire.AppendHeader(nil, wire.Query, len(piece)+1), piece, []byte{0})); err != nil {
		return err
	}
	if _, err := s.Server.Wait(); err != nil {
		return err
	}
	return s.Output.Undisturbed(func() error {
		r.seen = r.replies.Len()
		a.to, a.lastTag = r.seen, r.seen
		defer func() { r.answers = append(r.answers, a) }()
		return r.each(a, func(h wire.Header, replies *wire.Reader) error {
			if h.Type == wire.CommandComplete {
				a.lastTag = a.from + replies.Position()
			}
			if h.Type == wire.ErrorResponse {
				body, _ := replies.Body(0, h)
				r.failure = shifted(body, shift)
			}
			return replies.Stream(h.Size, io.Discard)
		})
	})
}

// fail leaves the transaction as the whole script would have.
func (r *scriptRun) fail(firstCut int, partlyUnparsed bool) error {
	s := r.session
	if partlyUnparsed || isSyntaxError(r.failure) { // that of a function's body is not the script's
		text, shift := r.sql, 0
		if first := r.answers[0]; first.lastTag < first.to { // it has been parsed, and may have changed how it would be again
			const standIn = "SELECT;" // the server analyses a statement that comes alone
			text, shift = append([]byte(standIn), r.sql[firstCut:]...), utf8.RuneCount(r.sql[:firstCut])-len(standIn)
		}
		report, err := r.conn.syntaxError(text)
		if err != nil {
			return err
		}
		if report != nil {
			r.failure, r.answers, r.implicit = shifted(report, shift), nil, r.opensBlock
		}
	}
	if r.implicit {
		return leaveBlock(s)
	}
	_, err := s.Server.Wait()
	return err
}

func (r *scriptRun) each(a answer, consume func(wire.Header, *wire.Reader) error) error {
	replies := wire.NewReader(r.replies.Reader(a.from, a.to), nil)
	defer replies.Close()
	for replies.Position() < a.to-a.from {
		h, err := replies.Header(0)
		if err == nil {
			err = consume(h, replies)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// replay leaves out the error and the ReadyForQuery, which come once at the end.
func (r *scriptRun) replay(a answer) error {
	failed := false
	return r.each(a, func(h wire.Header, replies *wire.Reader) error {
		body, err := replies.Body(0, h)
		switch {
		case err != nil:
			return err
		case h.Type == wire.ParameterStatus && r.session.Settings().Major >= 14:
			if name, _, _ := wire.CutString(body); !slices.Contains(r.reported, string(name)) {
				r.reported = append(r.reported, string(name))
			}
		case h.Type == wire.ParameterStatus && failed:
			r.restored = append(r.restored, bytes.Clone(body))
		case h.Type == wire.NoticeResponse:
			r.session.Output.Emit(h.Type, shifted(body, a.shift))
		case h.Type == wire.ErrorResponse:
			failed = true
		case h.Type == wire.ReadyForQuery:
		default:
			r.session.Output.Emit(h.Type, body)
		}
		replies.Discard(h.Size)
		return nil
	})
}

// shifted returns a copy of a report about a statement that had this many characters before it.
func shifted(body []byte, shift int) wire.Report {
	report := wire.Report(bytes.Clone(body))
	if position, err := strconv.Atoi(report.Field(wire.FieldPosition)); err == nil && shift != 0 {
		return report.With(wire.FieldPosition, strconv.Itoa(position+shift))
	}
	return report
}
