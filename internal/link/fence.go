package link

import "pgsluice/internal/wire"

// PgBouncer answers a Close of a named statement itself, and a Parse of a text that it
// knows. It writes that answer once it has seen the header of the reply before, and so
// inside that reply if the rest has yet to come from the server:
//
//	Execute         CommandComplete, up to the end of the server's 8 kB buffer
//	Close           CloseComplete, from the pooler
//	                the rest of the CommandComplete
//
// A fence is a request that only the server can answer, with a reply that is all header.
// The server keeps that reply until a later message, so the pooler's answer follows it whole.

// fencePortal never exists. Closing it is no error, even in a failed transaction.
const fencePortal = "pgsluice_none"

// lastSent describes the latest message to the server.
type lastSent struct {
	kind byte
	own  bool // its replies are the proxy's
}

// exposes reports whether a pooler's answer to the next message could land in an earlier reply.
// Between two messages of the client's, that is as it would be without the proxy.
func (last lastSent) exposes(kind byte, own bool) bool {
	fenced := last.kind == wire.Parse || last.kind == wire.Bind || last.kind == wire.Close
	return (kind == wire.Parse || kind == wire.Close) && !fenced && (own || last.own)
}

// sendFence queues a fence. An error goes where one for the request behind it would.
func (s *Server) sendFence(behind Route) {
	s.Send(wire.Close, s.errorsTo(behind.Handler), []byte("P"+fencePortal+"\x00"))
}

// errorsTo drops all replies but an error, which goes to the handler, or without one to the client.
func (s *Server) errorsTo(handler Handler) Route {
	return Route{Handler: HandlerFunc(func(kind byte, body []byte) {
		switch {
		case kind != wire.ErrorResponse:
		case handler != nil:
			handler.Reply(kind, body)
		default:
			s.output.Emit(kind, body)
		}
	})}
}

// fenceFor queues a fence if the next message needs one.
func (s *Server) fenceFor(kind byte, route Route) {
	if s.sent.last.exposes(kind, route.Handler != nil) {
		if state := s.queue.state(); state.Busy && !state.Blind && !state.CopyIn {
			s.sendFence(route)
		}
	}
}
