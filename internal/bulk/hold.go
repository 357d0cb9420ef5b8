package bulk

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"time"

	"pgsluice/internal/catalog"
	"pgsluice/internal/engine"
	"pgsluice/internal/engine/driver"
	"pgsluice/internal/link"
	"pgsluice/internal/telemetry"
	"pgsluice/internal/wire"
	"pgsluice/internal/worth"
)

// A COPY shows its size only after the server has asked for its data. So it is begun
// natively, and its data is held. If that is small it goes on. If not, that COPY
// ends with no rows and no commit, and the bracket begins another.

const (
	maxHeldData = 4 << 20
	// A field of binary data is taken to have these many bytes.
	binaryField = 12
)

var emptyBinaryData = []byte(copyHeader + "\xff\xff")

// admitHold gives engine.ErrUnanswered unless the COPY does nothing if it ends with no rows. HEADER MATCH would fail.
func (c *connection) admitHold(l *load, sketch catalog.Sketch, q *engine.Inquiry) error {
	if l.prepared != nil || sketch.StatementTriggers || c.config.Observe || c.engine.Environment().OptOut || l.read.MatchesHeader() {
		return engine.ErrUnanswered
	}
	if sketch.DeferredTriggers && !l.state.InBlock { // they would run at a Sync, where current_query() is NULL
		if seen, err := q.SeesCuts(); seen {
			return cmp.Or(err, engine.ErrUnanswered)
		}
	}
	return nil
}

// nativeCopy is a Query's COPY, run with triggers on in the extended protocol.
type nativeCopy struct {
	conn   *connection
	load   *load
	driver *driver.Driver
	began  time.Time

	repeated bool // the client has had the replies up to the CopyInResponse
	rowBytes int  // of binary data, roughly; 0 for text
	tag      []byte
	sqlState string
}

// beginCopy returns once the server wants the data, or has failed.
func (c *connection) beginCopy(l *load) (*nativeCopy, error) {
	s := c.session
	n := &nativeCopy{conn: c, load: l, driver: driver.New(s.Link), began: s.Client.Began(), repeated: l.copyBegun}
	route := link.Route{Handler: n}
	s.Server.SendParse(route, "", nil, l.sql)
	s.Server.SendBind(route, "", "", link.NoArguments, nil)
	s.Server.SendClose(route, 'S', "") // an error would skip a later Close
	s.Server.SendExecute(link.Route{Handler: n, RelayRows: true}, "")
	_, err := s.Server.Wait()
	l.copyBegun = true
	return n, err
}

// Reply implements link.Handler.
func (n *nativeCopy) Reply(kind byte, body []byte) {
	s := n.conn.session
	switch {
	case kind == wire.CommandComplete:
		n.tag = bytes.Clone(body)
		s.Config.Trace.Completed(n.load.query, 0, body)
	case kind == wire.ErrorResponse:
		s.Output.Emit(kind, body)
		n.tag, n.sqlState = nil, wire.Report(body).Code()
		s.Config.Trace.Failed(n.load.query, 0, n.sqlState)
		n.driver.Fail(&driver.Failure{Report: bytes.Clone(body), At: delivered})
		s.Client.Interrupt()
	case kind == wire.ParseComplete || kind == wire.BindComplete || kind == wire.CloseComplete:
	case n.repeated:
		n.repeated = kind != wire.CopyInResponse
	default:
		if kind == wire.CopyInResponse && body[0] == 1 {
			n.rowBytes = 2 + binaryField*int(binary.BigEndian.Uint16(body[1:]))
		}
		s.Output.Emit(kind, body)
	}
}

// closePortal must follow the data. A timeout that the COPY has not noticed is raised at the next message.
func (n *nativeCopy) closePortal() {
	n.conn.session.Server.SendClose(link.Route{Handler: n}, 'P', "")
}

// finish relays the data, and ends as the Query would have.
func (n *nativeCopy) finish(watcher link.Watcher) error {
	s := n.conn.session
	if err := s.Client.Skip(n.load.header); err != nil {
		return err
	}
	if !n.driver.Failed() {
		if err := relayCopyData(s, n.driver, func([]byte) {}); err != nil && !n.driver.Failed() {
			return err
		}
	}
	waited := s.Client.TakeWait()
	n.closePortal()
	dropUnnamed(s)
	n.conn.endQuery(func() []byte { return n.tag }, watcherFunc(func(outcome link.Outcome) {
		if n.sqlState != "" {
			outcome.SQLState = n.sqlState
		} else if outcome.SQLState == "" {
			outcome.Rows = wire.TagRows(n.tag)
		}
		took := time.Since(n.began)
		s.Config.Trace.Record(telemetry.Execution{Query: n.load.query, Start: n.began, Client: waited, Server: max(0, took-waited), Rows: outcome.Rows, SQLState: outcome.SQLState})
		if meter, ok := watcher.(link.Meter); ok {
			meter.Took(took)
		}
		if watcher != nil {
			watcher.Done(outcome)
		}
	}))
	return nil
}

type watcherFunc func(link.Outcome)

func (f watcherFunc) Done(outcome link.Outcome) { f(outcome) }

// holdCopy learns a COPY's size, and runs it to its end if it is not worth a bracket.
func (c *connection) holdCopy(found *load, q *engine.Inquiry) error {
	l := *found // which is overwritten while replies are still due
	l.sql = bytes.Clone(l.sql)
	n, err := c.beginCopy(&l)
	if err != nil {
		return err
	}
	rows := int64(0)
	if !n.driver.Failed() {
		rows = n.countHeld(c.account.RowsWanted(&l.worth), c.account.Patience(&l.worth))
	}
	c.account.Held(&l.worth, rows)
	if l.step, l.tooSmall = c.account.Judge(&l.worth); l.step == worth.Try {
		if err := n.endEmpty(q); err != nil {
			return err
		}
	}
	if l.step == worth.Try && !n.driver.Failed() {
		l.asked, l.read = true, nil // its statement points into the client's stream, which may have moved
		err = c.try(&l)
	} else {
		l.shape.reason.Store(l.tooSmall)
		err = n.finish(l.shape)
	}
	if err != nil {
		return err
	}
	return errAnswered
}

// countHeld returns worth.Unknown if the rows are many, or slow to come.
func (n *nativeCopy) countHeld(wanted int64, patience time.Duration) int64 {
	client, start := n.conn.session.Client, n.load.header.Size
	var lines, size int
	for offset, began := start, time.Now(); ; {
		h, data, ok := client.Ahead(offset, start+maxHeldData)
		rows := int64(lines)
		if n.rowBytes > 0 {
			rows = int64(size / n.rowBytes)
		}
		switch {
		case ok && h.Type != wire.CopyData && h.Type != wire.Flush && h.Type != wire.Sync, n.driver.Failed():
			return rows
		case !ok || rows >= 2*wanted || time.Since(began) > patience:
			return worth.Unknown
		}
		offset, size, lines = offset+h.Size, size+len(data), lines+bytes.Count(data, []byte("\n"))
	}
}

// endEmpty asks again about statement triggers, now that the table is locked. One that has just been made has fired.
func (n *nativeCopy) endEmpty(q *engine.Inquiry) error {
	s := n.conn.session
	if n.rowBytes > 0 {
		s.Server.Send(wire.CopyData, link.Route{}, emptyBinaryData)
	}
	s.Server.Send(wire.CopyDone, link.Route{})
	n.closePortal()
	if _, err := s.Server.Wait(); err != nil || n.driver.Failed() {
		return err
	}
	n.tag = nil
	switch sketch, err := q.Sketch(n.load.read.Lookup); {
	case errors.Is(err, engine.ErrUnanswered) || err == nil && sketch.StatementTriggers:
		return q.Driver.FailWith(driver.ErrRulesChanged)
	default:
		return err
	}
}
