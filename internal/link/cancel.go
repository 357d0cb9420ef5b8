package link

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"pgsluice/internal/wire"
)

// The server drops a cancel request that finds it between two messages, even with more
// queued. One statement of the client's is many of the proxy's, so a cancel that comes
// during those is sent again until the server reports an error or the turn is over.
// A statement that is only forwarded gets one cancel, as it would directly. It may catch that.
//
// A turn is all that is sent on behalf of one message of the client's. No turn begins while
// a cancel is on its way to the server, so none can strike a later statement.
const (
	firstRepeat = 10 * time.Millisecond
	lastRepeat  = time.Second // the pause doubles up to this
	maxRepeats  = 64
)

// Turns gives each cancel request to the turn that it was meant for.
type Turns struct {
	queue  *queue
	client net.Conn

	// mu is held while a cancel is on its way. Only the client goroutine writes the next two fields.
	mu      sync.Mutex
	current uint64
	unasked bool // no message of the client's began the turn

	insistent atomic.Bool // see Insist
	working   atomic.Bool // the client goroutine may send more in this turn
	requested atomic.Bool // for TakeCancel
	unheeded  atomic.Bool // the server has reported no error since
}

// Begin precedes the handling of a message of the client's, or with type 0 work that no message asked for.
func (t *Turns) Begin(kind byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.working.Store(true)
	switch kind {
	case wire.Sync, wire.Flush, wire.CopyData, wire.CopyDone, wire.CopyFail: // these belong to the statement before
		if r, running := t.queue.oldestStatement(); running && r.turn == t.current {
			return
		}
	}
	t.current, t.unasked = t.current+1, kind == 0
	t.insistent.Store(false)
	t.requested.Store(false)
	t.unheeded.Store(false)
}

// End says that the message has been handled. Its replies may still be owed.
func (t *Turns) End() { t.working.Store(false) }

// Insist says whether the rest of the turn runs no code that could catch a cancel.
func (t *Turns) Insist(harmless bool) { t.insistent.Store(harmless) }

// getsOneCancel reports that the server is at a statement of the client's, or is about to be.
// A Query that the turn has not done with is still being sent, or is a piece of a script.
func (t *Turns) getsOneCancel() bool {
	r, running := t.queue.oldestStatement()
	return running && !r.own && !t.insistent.Load() && (r.kind != wire.Query || !t.working.Load())
}

// Cancel passes on a cancel request. Any goroutine may call it. forward must return only
// once the server has the request, and may be called again later.
func (t *Turns) Cancel(forward func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r, running := t.queue.oldestStatement()
	forEarlier, forNothing := running && r.turn != t.current, t.unasked && !askSocket(t.client, hasInput)
	if !forEarlier && !forNothing {
		t.requested.Store(true)
		if (running || t.working.Load()) && !t.getsOneCancel() && !t.unheeded.Swap(true) {
			t.repeat(t.current, forward, firstRepeat, maxRepeats)
		}
	}
	forward()
}

func (t *Turns) repeat(turn uint64, forward func(), pause time.Duration, left int) {
	time.AfterFunc(pause, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if turn != t.current || !t.unheeded.Load() || t.queue.isClosed() {
			return
		}
		if left > 1 && t.getsOneCancel() { // the last must not overtake it
			t.repeat(turn, forward, 2*firstRepeat, 1)
			return
		}
		if t.queue.busy() {
			forward()
		}
		if left > 1 {
			t.repeat(turn, forward, min(2*pause, lastRepeat), left-1)
		} else {
			t.unheeded.Store(false)
		}
	})
}

// TakeCancel reports, once, that the client has cancelled this turn. The caller must fail it.
func (t *Turns) TakeCancel() bool { return t.requested.Swap(false) }

func (t *Turns) noteError() { t.unheeded.Store(false) }

// awaitDelivery keeps a cancel that is on its way from striking what is sent next.
func (t *Turns) awaitDelivery() {
	t.mu.Lock()
	t.mu.Unlock() //nolint:staticcheck // only the wait is wanted
}
