package link

import (
	"sync"
	"time"

	"pgsluice/internal/observe"
	"pgsluice/internal/wire"
)

// maxRequests bounds the queue. It exceeds what socket buffers hold of a real
// pipeline, so the client is not made to wait sooner than the server would make it.
const maxRequests = 1 << 18

// request is a message whose replies are awaited. A CopyDone gets none; it is
// queued to mark where the server stops ignoring Syncs.
type request struct {
	Route
	origin
	afterData              bool // sent after some of the current COPY's data
	afterExecute           bool // with no Sync between
	began, arrived, queued time.Duration
}

// origin says what a request is, and on whose behalf it was sent.
type origin struct {
	kind byte
	own  bool // it has a Handler, and does not stand for a statement of the client's
	turn uint64
}

// queue is a ring of requests, oldest first, and the server's state as their replies show it.
type queue struct {
	mu      sync.Mutex
	changed sync.Cond
	ring    []request
	head    int
	length  int

	active       bool // the server goroutine holds a request that it took
	taken        origin
	copyEnds     int // CopyDone marks in the ring
	status       byte
	inBlock      bool
	mayBeInBlock bool
	aborted      bool
	skipping     bool
	copyIn       bool
	blind        bool
	closed       bool
	// From 18 a Query does not end a pipeline's implicit transaction, which the server then reports as a block.
	// A Sync straight after it does not either, and leaves the next statement to fail. That must be the client's.
	pipelineGoesOn, afterQuery bool
}

const smallRing = 8

func (q *queue) init(blind bool) {
	q.changed.L = &q.mu
	q.ring, q.status, q.blind = make([]request, smallRing), 'I', blind
}

// push adds a request, or reports false if the queue is full.
func (q *queue) push(r *request) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case q.blind || q.closed:
		q.active = true // until the next ReadyForQuery: the best guess left
	case q.skipping && r.kind != wire.Sync:
		r.skip()
	case r.kind == wire.CopyDone && !q.active && q.length == 0: // the COPY has already failed
	case q.length == maxRequests:
		return false
	default:
		q.skipping = false
		if q.length == len(q.ring) {
			q.ring = append(append(make([]request, 0, 2*q.length), q.ring[q.head:]...), q.ring[:q.head]...)[:2*q.length]
			q.head = 0
		}
		*q.at(q.length) = *r
		q.length++
		if r.kind == wire.CopyDone {
			q.copyEnds++
		}
	}
	return true
}

// pushWhenRoom waits for the server to work off half of a full queue.
func (q *queue) pushWhenRoom(r *request) {
	q.mu.Lock()
	for q.length > maxRequests/2 && !q.closed && !q.wantsData() {
		q.changed.Wait()
	}
	if q.length == maxRequests { // a flood of Syncs inside COPY, which get no reply
		q.loseTrack()
	}
	q.mu.Unlock()
	q.push(r)
}

// take moves the oldest request into r, and reports whether there was one.
func (q *queue) take(r *request) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.length == 0 {
		return false
	}
	*r, q.active, q.taken = *q.first(), true, q.first().origin
	if q.drop(); r.kind != wire.Sync {
		q.afterQuery = endsBatch(r.kind)
		q.pipelineGoesOn = q.pipelineGoesOn || q.afterQuery && r.afterExecute && !q.inBlock
	}
	return true
}

// promote moves to the front the request that a ParseComplete or a CloseComplete
// answers. A pooler that answers these itself may do so out of turn, though only among their like.
func (q *queue) promote(reply byte) {
	var wanted, other byte
	switch reply {
	case wire.ParseComplete:
		wanted, other = wire.Parse, wire.Close
	case wire.CloseComplete:
		wanted, other = wire.Close, wire.Parse
	default:
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	i := 0
	for i < q.length && q.at(i).kind == other {
		i++
	}
	if i == q.length || q.at(i).kind != wanted {
		return
	}
	for ; i > 0; i-- {
		*q.at(i), *q.at(i - 1) = *q.at(i - 1), *q.at(i)
	}
}

// finish ends the request last taken, given the message that ended it. It
// reports whether the server has nothing left to answer.
func (q *queue) finish(kind, reply, status byte) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.active = false
	switch {
	case reply == wire.ReadyForQuery:
		q.pipelineGoesOn = q.pipelineGoesOn && q.afterQuery && !q.inBlock && (status == 'T' || kind == wire.Sync)
		q.status, q.inBlock, q.aborted = status, status != 'I' && !q.pipelineGoesOn, status == 'E'
		q.mayBeInBlock = status != 'I'
	case reply == wire.ErrorResponse:
		for q.length > 0 && q.first().kind != wire.Sync {
			q.first().skip()
			q.drop()
		}
		q.skipping = q.length == 0
	case kind == wire.Execute:
		q.aborted = false // only a rollback succeeds in a failed transaction
	}
	for q.length > 0 && q.first().kind == wire.CopyDone {
		q.drop()
	}
	if q.length == 0 || q.length == maxRequests/2 {
		q.changed.Broadcast()
	}
	if q.length == 0 && len(q.ring) > 1024 && reply == wire.ReadyForQuery {
		q.ring, q.head = make([]request, smallRing), 0
	}
	return q.length == 0
}

// nextTraced returns the statement of the oldest request, if that is traced.
func (q *queue) nextTraced() (observe.Query, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.first().Query, q.first().Traced
}

// awaitsReady reports whether a ReadyForQuery is outstanding.
func (q *queue) awaitsReady() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	found := q.active && endsBatch(q.taken.kind)
	for i := 0; i < q.length && !found; i++ {
		found = endsBatch(q.at(i).kind)
	}
	return found
}

// oldestStatement returns the first unanswered request that runs a statement, or is the client's Sync.
func (q *queue) oldestStatement() (origin, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	runs := func(o origin) bool {
		return o.kind == wire.Execute || endsBatch(o.kind) && (o.kind != wire.Sync || !o.own)
	}
	if q.active && runs(q.taken) {
		return q.taken, true
	}
	for i := range q.length {
		if o := q.at(i).origin; runs(o) {
			return o, true
		}
	}
	return origin{}, false
}

// midBatch reports that the request answered last was of the extended protocol, and no Sync.
func (q *queue) midBatch() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return !q.blind && q.taken.kind != 0 && !endsBatch(q.taken.kind)
}

// endsBatch reports whether a request is answered with a ReadyForQuery.
func endsBatch(kind byte) bool {
	return kind == wire.Sync || kind == wire.Query || kind == wire.FunctionCall
}

// followBlock tracks the transaction block between two ReadyForQuery. The tags
// of AND CHAIN and ROLLBACK TO do not show that it goes on, so that is not known until the next.
func (q *queue) followBlock(tag []byte) {
	open := string(tag) == "BEGIN" || string(tag) == "START TRANSACTION"
	if !open && !endsBlock(tag) {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.inBlock, q.mayBeInBlock = open, open || q.mayBeInBlock
}

func endsBlock(tag []byte) bool {
	return string(tag) == "COMMIT" || string(tag) == "ROLLBACK" || string(tag) == "PREPARE TRANSACTION"
}

func (q *queue) startCopy() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.copyIn = true
	q.changed.Broadcast()
}

// endCopy drops the Syncs that the server ignored during a COPY. After a
// failure that depends on how far it had read: a Sync sent before the data was
// ignored if it read any, and the fate of a later one cannot be known.
func (q *queue) endCopy(readSome, readAll bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.copyIn = false
	for q.length > 0 {
		r := q.first()
		if r.kind == wire.CopyDone {
			q.drop()
			return
		}
		if r.kind != wire.Sync {
			return
		}
		if !readAll && (!readSome || r.afterData) {
			q.loseTrack()
			return
		}
		q.drop()
	}
}

func (q *queue) goBlind() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.loseTrack()
}

// loseTrack gives up matching. A Handler that waits for a reply would never
// get it, and its replies must not reach the client, so then the link ends.
func (q *queue) loseTrack() {
	q.blind = true
	for q.length > 0 {
		q.closed = q.closed || q.first().Handler != nil
		q.drop()
	}
	q.changed.Broadcast()
}

func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.changed.Broadcast()
}

func (q *queue) wait() error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for (q.active || q.length > 0) && !q.closed && !q.blind && !q.wantsData() {
		q.changed.Wait()
	}
	if q.closed {
		return ErrClosed
	}
	return nil
}

func (q *queue) busy() bool { return q.state().Busy }

func (q *queue) isClosed() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.closed
}

func (q *queue) state() State {
	q.mu.Lock()
	defer q.mu.Unlock()
	return State{
		Status: q.status, InBlock: q.inBlock, Busy: q.active || q.length > 0, Aborted: q.aborted,
		Skipping: q.skipping, CopyIn: q.wantsData(), Blind: q.blind, BlockInDoubt: q.mayBeInBlock && !q.inBlock,
		Unsynced: q.pipelineGoesOn,
	}
}

func (q *queue) wantsData() bool { return q.copyIn && q.copyEnds == 0 }

func (q *queue) first() *request { return &q.ring[q.head] }

func (q *queue) at(i int) *request { return &q.ring[(q.head+i)%len(q.ring)] }

func (q *queue) drop() {
	if q.first().kind == wire.CopyDone {
		q.copyEnds--
	}
	*q.first() = request{}
	q.head = (q.head + 1) % len(q.ring)
	q.length--
}

func (r *request) skip() {
	if r.Watcher != nil {
		r.Watcher.Done(Outcome{Skipped: true})
	}
}
