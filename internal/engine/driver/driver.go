// Package driver runs the engine's own statements inside the client's transaction.
// It is the only part of the engine that waits for the server.
package driver

import (
	"bytes"
	"strconv"
	"sync/atomic"

	"pgsluice/internal/link"
	"pgsluice/internal/wire"
)

// Name is private to the engine. The unnamed statement is the client's.
const Name = "pgsluice_step"

// Driver queues statements, and says what to do once they are answered. It serves one load, or one step of the gate.
type Driver struct {
	// Prepared is nil outside a run.
	Prepared Prepared

	link     *link.Link
	followUp []func() error

	failure   *Failure    // the first, set on either goroutine; read it after waiting
	hasFailed atomic.Bool // may be read at any time
	cancelled bool

	pending    bool // something has been queued since the last wait
	sentAny    bool
	roundTrips int
}

// New returns a Driver that has sent nothing.
func New(to *link.Link) *Driver { return &Driver{link: to} }

// Statement is SQL of the engine's own. Its callbacks may be nil, and run on the server's goroutine.
type Statement struct {
	SQL       string
	Types     []byte // as in a Parse
	Arguments []byte // as in a Bind
	Binary    bool   // the format of its results

	MaxRow int // if set, larger rows are dropped

	OnRow   func(row [][]byte)
	OnCount func(rows int64)
	OnError func(wire.Report) // in place of failing the load

	ahead  []Statement // that must run just before it
	driver *Driver
	row    [][]byte
}

// Drops implements link.Dropper.
func (s *Statement) Drops(size int) bool { return s.MaxRow > 0 && size > s.MaxRow }

// Reply implements link.Handler.
func (s *Statement) Reply(kind byte, body []byte) {
	switch {
	case kind == wire.ErrorResponse && s.OnError != nil:
		s.OnError(bytes.Clone(body))
	case kind == wire.ErrorResponse:
		s.driver.FailStep(body)
	case kind == wire.DataRow && s.OnRow != nil:
		s.row, _ = wire.ViewDataRow(s.row[:0], body)
		s.OnRow(s.row)
	case kind == wire.CommandComplete && s.OnCount != nil:
		s.OnCount(wire.TagRows(body))
	}
}

// Quiet returns a handler for a request that the caller sends itself. An error fails the load.
func (d *Driver) Quiet() link.Handler { return &Statement{driver: d} }

// Queue sends no Sync. Outside a run it leaves nothing behind on the server.
func (d *Driver) Queue(s Statement) {
	for _, first := range s.ahead {
		d.Queue(first)
	}
	s.driver, d.sentAny, d.pending = d, true, true
	arguments, formats := s.Arguments, []byte(nil)
	if arguments == nil {
		arguments = link.NoArguments
	}
	if s.Binary {
		formats = []byte{0, 1}
	}
	if name, fresh := d.Prepared.name(s.SQL); name != "" {
		if fresh {
			d.link.Server.SendPrepare(&s, name, s.SQL, s.Types)
		}
		d.link.Server.SendRun(&s, name, arguments, formats)
		return
	}
	d.link.Server.SendPrepare(&s, Name, s.SQL, s.Types)
	d.link.Server.SendRun(&s, Name, arguments, formats)
	d.link.Server.SendClose(link.Route{Handler: &s}, 'S', Name)
}

// WhenReached calls f, on the server's goroutine, once the server has done all that is queued so far.
func (d *Driver) WhenReached(f func()) {
	d.link.Server.SendClose(link.Route{Handler: link.HandlerFunc(func(kind byte, body []byte) {
		if kind == wire.ErrorResponse {
			d.FailStep(body)
		}
		f()
	})}, 'P', Name)
	d.link.Server.Send(wire.Flush, link.Route{})
}

// Flush lets the server start on all that is queued.
func (d *Driver) Flush() { d.link.Server.Flush() }

// Then runs f, which may queue more, once all that is queued so far has succeeded.
func (d *Driver) Then(f func() error) { d.followUp = append(d.followUp, f) }

// Wait returns when nothing is outstanding, or when the server wants COPY data.
// The error is the first *Failure, or a lost connection.
func (d *Driver) Wait() error {
	for {
		d.roundTrips++
		state, err := d.link.Server.Wait()
		if err != nil {
			return err
		}
		if d.Failed() {
			return d.failure
		}
		due := d.followUp
		d.followUp, d.pending = nil, false
		for _, f := range due {
			if err := f(); err != nil {
				return err
			}
		}
		if !d.pending && len(d.followUp) == 0 || state.CopyIn {
			return nil
		}
	}
}

// Drain is Wait, if any statement of the Driver's is unanswered.
func (d *Driver) Drain() error {
	if !d.pending {
		return nil
	}
	return d.Wait()
}

// Do is Queue and Wait, for a statement whose answer decides what comes next.
func (d *Driver) Do(s Statement) error {
	d.Queue(s)
	return d.Wait()
}

// Query implements catalog.Querier.
func (d *Driver) Query(sql string) (rows [][][]byte, err error) {
	err = d.Do(Statement{SQL: sql, OnRow: Collect(&rows)})
	return rows, err
}

// Collect returns an OnRow that keeps every row.
func Collect(rows *[][][]byte) func([][]byte) {
	return func(row [][]byte) { *rows = append(*rows, CloneValues(row)) }
}

// CloneValues makes a row outlast its callback.
func CloneValues(values [][]byte) [][]byte {
	clone := make([][]byte, len(values))
	for i, value := range values {
		clone[i] = bytes.Clone(value)
	}
	return clone
}

// Cancelled reports a cancel request. The server drops one that arrives between two steps.
func (d *Driver) Cancelled() bool {
	d.cancelled = d.cancelled || d.link.Turns.TakeCancel()
	return d.cancelled
}

// RoundTrips counts the waits so far.
func (d *Driver) RoundTrips() int { return d.roundTrips }

// SentAny reports whether the server has been sent a statement of the Driver's.
func (d *Driver) SentAny() bool { return d.sentAny }

// Ignore is the Route of a request whose replies mean nothing.
var Ignore = link.Route{Handler: link.HandlerFunc(func(byte, []byte) {})}

const maxPrepared = 64

// Prepared names the engine's statements that stay prepared during a run, by their text.
type Prepared map[string]string

// name returns "" if there is no room, and fresh if the statement has yet to be prepared.
func (p Prepared) name(sql string) (name string, fresh bool) {
	if name, known := p[sql]; known || p == nil || len(p) == maxPrepared {
		return name, false
	}
	p[sql] = Name + strconv.Itoa(len(p))
	return p[sql], true
}
