package link

import (
	"errors"
	"fmt"
	"strings"

	"pgsluice/internal/wire"
)

var errUnexpectedReply = errors.New("the server's reply does not match the proxy's request")

// exchange is the request being answered, and what its replies have shown so far.
type exchange struct {
	request
	open    bool
	copying bool
	outcome Outcome
}

// Relay is the server goroutine. It returns when either socket fails or the server closes.
func (l *Link) Relay() error {
	defer close(l.relayed)
	defer l.queue.close()
	var x exchange
	for {
		h, err := l.server.Header(0)
		if err == nil {
			err = h.CheckReply()
		}
		if err == nil {
			err = l.relayReply(&x, h)
		}
		if errors.Is(err, wire.ErrLength) {
			err = fmt.Errorf("from the server: %w", err)
			_ = l.Divert(nil) // the connection ends either way
			l.Emit(wire.ErrorResponse, wire.NewReport("FATAL", "08P01", "pgsluice: "+err.Error()))
			_ = l.FlushClient()
		}
		if err != nil {
			return err
		}
	}
}

func (l *Link) relayReply(x *exchange, h wire.Header) error {
	if !x.open && h.Type != wire.ParameterStatus && h.Type != wire.NotificationResponse {
		l.queue.promote(h.Type)
		x.open, x.outcome = l.queue.take(&x.request), Outcome{}
	}
	handled := x.open && x.Handler != nil
	if (!handled || x.RelayRows) && isBulky(h.Type) {
		l.clientMu.Lock()
		defer l.clientMu.Unlock()
		l.tally.streaming = true
		defer func() { l.tally.streaming = false }()
		return l.server.Stream(h.Size, l.toClient)
	}

	body, err := l.server.Body(0, h)
	if err != nil {
		return err
	}
	defer l.server.Discard(h.Size)
	if l.isUnsolicited(x, h.Type, body) {
		l.Emit(h.Type, body)
		return nil
	}
	fits, last := answers(x.kind, h.Type)
	if (!x.open || !fits) && isAcknowledgement(h.Type) && !l.queue.state().Blind {
		return nil // a pooler has answered a request that the server would have skipped
	}
	if !x.open || !fits {
		return l.relayBlind(x, h.Type, body)
	}

	if h.Type == wire.ReadyForQuery && l.mustHaveFailed.Load() && l.mustHaveFailed.Swap(false) && string(body) == "T" {
		return errStillOpen
	}
	l.observe(x, h.Type, body)
	if handled {
		x.Handler.Reply(h.Type, body)
	} else {
		l.Emit(h.Type, body)
	}
	if last {
		l.finish(x, h.Type, body)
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
func (l *Link) isUnsolicited(x *exchange, reply byte, body []byte) bool {
	switch reply {
	case wire.ParameterStatus:
		name, rest, _ := wire.CutString(body)
		value, _, _ := wire.CutString(rest)
		l.config.OnParameter(string(name), string(value))
		return true
	case wire.ErrorResponse:
		level := wire.Report(body).Field(wire.FieldLevel)
		if level == "FATAL" || level == "PANIC" {
			_ = l.Divert(nil) // the connection ends either way
			return true
		}
		return !x.open
	case wire.NotificationResponse:
		if f := l.beforeNotification.Swap(nil); f != nil {
			(*f)()
		}
		return true
	}
	return false
}

// BeforeNotification has the server goroutine call f ahead of the next notification, which can come only after a transaction's end.
func (l *Link) BeforeNotification(f func()) { l.beforeNotification.Store(&f) }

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
func (l *Link) relayBlind(x *exchange, reply byte, body []byte) error {
	l.queue.goBlind()
	if x.open && x.Handler != nil || l.queue.isClosed() {
		return errUnexpectedReply
	}
	*x = exchange{}
	l.Emit(reply, body)
	if reply == wire.ReadyForQuery {
		l.finish(x, reply, body)
	}
	return nil
}

func (l *Link) observe(x *exchange, reply byte, body []byte) {
	switch reply {
	case wire.CopyInResponse:
		x.copying = true
		l.copyStart.Store(int64(l.tally.arrived))
		l.queue.startCopy()
	case wire.CommandComplete:
		x.outcome.Rows += wire.TagRows(body)
		l.endCopy(x, true, true)
		if x.Handler == nil {
			tag, _, _ := wire.CutString(body)
			l.queue.followBlock(tag)
			if meter, ok := x.Watcher.(Meter); ok {
				meter.Completed(tag)
			}
			l.config.OnCommand(tag)
		}
	case wire.ErrorResponse:
		l.unheeded.Store(false)
		report := wire.Report(body)
		if x.outcome.SQLState = report.Code(); x.kind == wire.Sync {
			l.tally.failCommit(x.outcome.SQLState)
		}
		// Key checks run after the last row. Any error about a row has COPY in its context.
		readAll := x.outcome.SQLState == "23503"
		l.endCopy(x, readAll || strings.Contains(report.Field(wire.FieldWhere), "COPY "), readAll)
	}
}

func (l *Link) endCopy(x *exchange, readSome, readAll bool) {
	if x.copying {
		x.copying = false
		l.copyStart.Store(0)
		l.queue.endCopy(readSome, readAll)
	}
}

func (l *Link) finish(x *exchange, reply byte, body []byte) {
	l.tally.meter(x, reply)
	if x.Watcher != nil {
		x.Watcher.Done(x.outcome)
	}
	l.count(x)
	var status byte
	if reply == wire.ReadyForQuery && len(body) == 1 {
		status = body[0]
		l.config.Trace.Ready(status, l.epoch.Add(l.tally.arrived))
	}
	kind := x.kind
	*x = exchange{}
	drained := l.queue.finish(kind, reply, status)
	if drained && status == 'I' {
		l.config.OnIdle()
	}
	// Ready has just undone the Busy of any statement queued behind this one.
	if !drained && status != 0 {
		if query, ok := l.queue.nextTraced(); ok {
			l.config.Trace.Busy(query, l.epoch.Add(l.tally.arrived))
		}
	}
}
