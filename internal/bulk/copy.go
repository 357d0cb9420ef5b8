package bulk

import (
	"bytes"
	"errors"

	"pgsluice/internal/engine/driver"
	"pgsluice/internal/link"
	"pgsluice/internal/session"
	"pgsluice/internal/wire"
)

// storeCopy runs a COPY unchanged, and reads the keys from its data as that passes.
// bind must queue the statement's Bind, whose answer the client gets if it sent one.
func (a *attempt) storeCopy(clientBinds bool, bind func(link.Route)) error {
	s, repeated := a.session, a.load.copyBegun
	// Nothing before the tag depends on the check, and the client may be waiting for it.
	route := link.Route{Handler: link.HandlerFunc(func(kind byte, body []byte) {
		switch {
		case kind == wire.CommandComplete:
			a.addTag(body)
		case kind == wire.ErrorResponse:
			s.Output.Emit(kind, body)
			a.bracket.Driver.Fail(&driver.Failure{Report: bytes.Clone(body), At: delivered})
			s.Client.Interrupt()
		case kind == wire.ParseComplete || kind == wire.CloseComplete || kind == wire.BindComplete && !clientBinds:
		case repeated:
			repeated = kind != wire.CopyInResponse
		default:
			s.Output.Emit(kind, body)
		}
	})}
	bind(route)
	s.Server.SendClose(route, 'S', loadName) // the portal outlasts it, and an error would skip a later Close
	s.Server.SendExecute(route, "")
	if err := a.bracket.Driver.Wait(); err != nil { // for the server to ask for data
		return err
	}
	data := a.bracket.Keys().CopyData()
	defer data.Close()
	return relayCopyData(s, a.bracket.Driver, func(chunk []byte) {
		data.Reader.Write(chunk)
		a.trace.Progress(data.Reader.Rows())
	})
}

// relayCopyData forwards the client's messages until the COPY ends or fails.
func relayCopyData(s *session.Session, d *driver.Driver, tap func([]byte)) error {
	for {
		h, err := s.Client.Next()
		if d.Failed() {
			return d.Wait() // the server drops the rest of the data unasked
		}
		switch {
		case errors.Is(err, link.ErrInterrupted):
			continue
		case err != nil:
		case h.Type == wire.CopyData:
			err = s.Server.ForwardCopyData(h, tap)
		case h.Type == wire.CopyDone || h.Type == wire.CopyFail:
			return s.Server.Forward(h, link.Route{})
		case h.Type == wire.Sync || h.Type == wire.Flush:
			err = s.Client.Skip(h) // the server would ignore it, and a Sync must not be at large in a bracket
		default:
			err = s.Server.Forward(h, link.Route{}) // the server fails the COPY for it
		}
		if err != nil {
			return err
		}
	}
}
