package link

import (
	"time"

	"pgsluice/internal/observe"
)

// Handler takes a request's replies in place of the client: notices and errors
// too, but never a FATAL, a ParameterStatus or a notification. It runs on the
// server goroutine, and body lives only during the call. It is not called for
// a request that the server skips after an error.
type Handler interface {
	Reply(kind byte, body []byte)
}

// HandlerFunc adapts a function to Handler.
type HandlerFunc func(kind byte, body []byte)

// Reply calls f.
func (f HandlerFunc) Reply(kind byte, body []byte) { f(kind, body) }

// Watcher learns how a request ended, on either goroutine. It must not call the Link.
type Watcher interface {
	Done(Outcome)
}

// Meter is a Watcher that learns more, on the server goroutine, before Done.
type Meter interface {
	Watcher
	Completed(tag []byte) // for each statement of the request
	// Took is the time that the server took. Of requests answered together, the first Meter is given all of it.
	Took(time.Duration)
}

// Outcome is how a request ended.
type Outcome struct {
	Rows     int64
	SQLState string // "" unless the request failed
	Skipped  bool   // the server ignored it after an earlier error
	// Endings counts its tags that end a transaction, or are those of a ROLLBACK TO, which look the same.
	Endings int
}

// Route says what happens to a request's replies. The zero Route forwards them.
type Route struct {
	Handler Handler
	// RelayRows is for a statement of the client's that runs with triggers on. Its rows and notices go past the Handler, and it gets one cancel.
	RelayRows bool
	Watcher   Watcher
	// Traced counts the request's time towards Query. A traced Query or
	// Execute, or a traced request that fails, completes one execution.
	Traced bool
	Query  observe.Query
}

// Dropper is a Handler that would sooner miss a row than have it read into memory.
type Dropper interface {
	Drops(size int) bool
}
