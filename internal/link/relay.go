package link

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync/atomic"

	"pgsluice/internal/wire"
)

var errUnexpectedReply = errors.New("the server's reply does not match the proxy's request")

// exchange is the request being answered, and what its replies have shown so far.
type exchange struct {
	request
	open    bool
	copying bool
	outcome Outcome

	completed int // statements
}

// Relay matches each reply to the oldest request, then forwards it or gives it to that request's Handler.
type Relay struct {
	config Config
	socket io.Reader
	server *wire.Reader
	output *Output
	queue  *queue
	turns  *Turns
	clock  *clock
	tally  *Tally
	ended  chan struct{} // closed when Run returns

	// The client goroutine sets these.
	beforeNotification atomic.Pointer[func()]
	mustHaveFailed     atomic.Bool
}

// Run is the server goroutine. It returns when either socket fails or the server closes.
func (r *Relay) Run() error {
	defer close(r.ended)
	defer r.queue.close()
	var x exchange
	for {
		h, err := r.server.Header(0)
		if err == nil {
			err = h.CheckReply()
		}
		if err == nil {
			err = r.relayReply(&x, h)
		}
		if errors.Is(err, wire.ErrLength) {
			err = fmt.Errorf("from the server: %w", err)
			r.output.Fatal("08P01", "pgsluice: "+err.Error())
		}
		if err != nil {
			return err
		}
	}
}

// read first sends the client its replies, then records their timings, then blocks.
func (r *Relay) read(p []byte) (int, error) {
	relaying := r.tally.sinceArrival()
	if err := r.output.flushBeforeRead(); err != nil {
		return 0, err
	}
	r.tally.record(relaying)
	n, err := r.socket.Read(p)
	r.tally.arrived = r.clock.now()
	return n, err
}

func (r *Relay) relayReply(x *exchange, h wire.Header) error {
	if !x.open && h.Type != wire.ParameterStatus && h.Type != wire.NotificationResponse {
		r.queue.promote(h.Type)
		x.open, x.outcome = r.queue.take(&x.request), Outcome{}
	}
	handled := x.open && x.Handler != nil
	if (!handled || x.RelayRows) && isBulky(h.Type) {
		return r.output.stream(r.server, h.Size)
	}

	if d, ok := x.Handler.(Dropper); handled && ok && h.Type == wire.DataRow && d.Drops(h.Size) {
		return r.server.Stream(h.Size, io.Discard)
	}
	body, err := r.server.Body(0, h)
	if err != nil {
		return err
	}
	defer r.server.Discard(h.Size)
	if r.isUnsolicited(x, h.Type, body) {
		r.output.Emit(h.Type, body)
		return nil
	}
	fits, last := answers(x.kind, h.Type)
	if (!x.open || !fits) && isAcknowledgement(h.Type) && !r.queue.state().Blind {
		return nil // a pooler has answered a request that the server would have skipped
	}
	if !x.open || !fits {
		return r.relayBlind(x, h.Type, body)
	}

	if h.Type == wire.ReadyForQuery && r.mustHaveFailed.Load() && r.mustHaveFailed.Swap(false) && string(body) == "T" {
		return errStillOpen
	}
	endsWait := h.Type == wire.CopyInResponse // so the Handler must have had it by then
	if !endsWait {
		r.observe(x, h.Type, body)
	}
	if handled {
		x.Handler.Reply(h.Type, body)
	} else {
		r.output.Emit(h.Type, body)
	}
	if endsWait {
		r.observe(x, h.Type, body)
	}
	if last {
		r.finish(x, h.Type, body)
	}
	return nil
}

func isAcknowledgement(reply byte) bool {
	return reply == wire.ParseComplete || reply == wire.CloseComplete
}

// isBulky reports whether a message can be of any size and never changes the connection's state.
func isBulky(reply byte) bool {
	return reply == wire.DataRow || reply == wire.CopyData || reply == wire.NoticeResponse || reply == wire.FunctionCallResponse
}

// isUnsolicited reports whether a message is for the client whatever was asked.
func (r *Relay) isUnsolicited(x *exchange, reply byte, body []byte) bool {
	switch reply {
	case wire.ParameterStatus:
		name, rest, _ := wire.CutString(body)
		value, _, _ := wire.CutString(rest)
		r.config.OnParameter(string(name), string(value))
		return true
	case wire.ErrorResponse:
		level := wire.Report(body).Field(wire.FieldLevel)
		if level == "FATAL" || level == "PANIC" {
			_ = r.output.Divert(nil) // the connection ends either way
			return true
		}
		if !x.open && r.queue.midBatch() { // a timeout, raised at a Flush
			r.queue.finish(wire.Flush, reply, 0)
		}
		return !x.open
	case wire.NotificationResponse:
		if f := r.beforeNotification.Swap(nil); f != nil {
			(*f)()
		}
		return true
	}
	return false
}

// BeforeNotification has the server goroutine call f ahead of the next notification, which can come only after a transaction's end.
func (r *Relay) BeforeNotification(f func()) { r.beforeNotification.Store(&f) }

// ExpectFailedTransaction ends the Link if the next ReadyForQuery shows the
// transaction alive. A pooler can report an error that the server never saw.
func (r *Relay) ExpectFailedTransaction() { r.mustHaveFailed.Store(true) }

// answers reports whether a reply can belong to a request, and whether it is the last.
func answers(request, reply byte) (fits, last bool) {
	simple := request == wire.Query || request == wire.FunctionCall
	switch reply {
	case wire.ReadyForQuery:
		return simple || request == wire.Sync, true
	case wire.ErrorResponse:
		return true, !simple && request != wire.Sync
	case wire.NoticeResponse:
		return true, false
	case wire.ParseComplete:
		return request == wire.Parse, true
	case wire.BindComplete:
		return request == wire.Bind, true
	case wire.CloseComplete:
		return request == wire.Close, true
	case wire.ParameterDescription:
		return request == wire.Describe, false
	case wire.RowDescription, wire.NoData:
		return simple || request == wire.Describe, !simple
	case wire.CommandComplete, wire.EmptyQueryResponse, wire.PortalSuspended:
		return simple || request == wire.Execute, !simple
	case wire.CopyBothResponse:
		return false, false
	}
	return simple || request == wire.Execute, false
}

// relayBlind forwards a reply that matches no request, and stops matching.
func (r *Relay) relayBlind(x *exchange, reply byte, body []byte) error {
	r.queue.goBlind()
	if x.open && x.Handler != nil || r.queue.isClosed() {
		return errUnexpectedReply
	}
	*x = exchange{}
	r.output.Emit(reply, body)
	if reply == wire.ReadyForQuery {
		r.finish(x, reply, body)
	}
	return nil
}

func (r *Relay) observe(x *exchange, reply byte, body []byte) {
	switch reply {
	case wire.CopyInResponse:
		x.copying = true
		r.clock.copyStart.Store(int64(r.tally.arrived))
		r.queue.startCopy()
	case wire.CommandComplete:
		x.outcome.Rows += wire.TagRows(body)
		r.endCopy(x, true, true)
		tag, _, _ := wire.CutString(body)
		if x.completed++; x.Traced {
			r.tally.trace.Completed(x.Query, x.completed-1, tag)
		}
		if x.Handler == nil {
			if r.queue.followBlock(tag); endsBlock(tag) {
				x.outcome.Endings++
			}
			if meter, ok := x.Watcher.(Meter); ok {
				meter.Completed(tag)
			}
			r.config.OnCommand(tag)
		}
	case wire.ErrorResponse:
		r.turns.noteError()
		report := wire.Report(body)
		if x.outcome.SQLState = report.Code(); x.kind == wire.Sync {
			r.tally.failCommit(x.outcome.SQLState)
		}
		// Key checks run after the last row. Any error about a row has COPY in its context.
		readAll := x.outcome.SQLState == "23503"
		r.endCopy(x, readAll || strings.Contains(report.Field(wire.FieldWhere), "COPY "), readAll)
	}
}

func (r *Relay) endCopy(x *exchange, readSome, readAll bool) {
	if x.copying {
		x.copying = false
		r.clock.copyStart.Store(0)
		r.queue.endCopy(readSome, readAll)
	}
}

func (r *Relay) finish(x *exchange, reply byte, body []byte) {
	r.tally.meter(x, reply)
	if x.Watcher != nil {
		x.Watcher.Done(x.outcome)
	}
	r.tally.count(x)
	var status byte
	if reply == wire.ReadyForQuery && len(body) == 1 {
		status = body[0]
		r.config.Trace.Ready(status, r.clock.epoch.Add(r.tally.arrived))
	}
	kind := x.kind
	*x = exchange{}
	drained := r.queue.finish(kind, reply, status)
	if drained && status == 'I' {
		r.config.OnIdle()
	}
	// Ready has just undone the Busy of any statement queued behind this one.
	if !drained && status != 0 {
		if query, ok := r.queue.nextTraced(); ok {
			r.config.Trace.Busy(query, r.clock.epoch.Add(r.tally.arrived))
		}
	}
}
