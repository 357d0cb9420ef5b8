package link

import (
	"sync"
	"sync/atomic"
	"time"
)

// retryTidy is how soon a Tidier is tried again if the connection was at work.
const retryTidy = 250 * time.Millisecond

// Tidier holds memory for the client goroutine, and can give it back while that sleeps.
type Tidier interface {
	// Tidy runs on another goroutine, but only while the client goroutine waits
	// in Next and no reply is owed. It returns when to run again, or 0 for never.
	Tidy() time.Duration
	// Release runs on the client goroutine at each Hangup.
	Release()
}

// Tidying runs a Tidier while the connection is idle.
type Tidying struct {
	queue     *queue
	tidier    Tidier
	awake     sync.Mutex // held by the client goroutine, except while Next waits
	scheduled bool       // guarded by awake
	hungUp    atomic.Bool
}

func newTidying(q *queue, tidier Tidier) *Tidying {
	t := &Tidying{queue: q, tidier: tidier}
	t.awake.Lock()
	return t
}

// Soon has the Tidier run, unless it is due to already.
func (t *Tidying) Soon() {
	if !t.scheduled {
		t.scheduled = true
		time.AfterFunc(retryTidy, t.run)
	}
}

func (t *Tidying) run() {
	again := retryTidy
	if t.awake.TryLock() {
		defer t.awake.Unlock()
		if !t.queue.busy() {
			again = t.tidier.Tidy()
			t.scheduled = again > 0
		}
	}
	if again > 0 && !t.hungUp.Load() {
		time.AfterFunc(again, t.run)
	}
}

// sleep lets the Tidier in, if it is due to run. The client goroutine must then call wake.
func (t *Tidying) sleep() bool {
	if !t.scheduled {
		return false
	}
	t.awake.Unlock()
	return true
}

func (t *Tidying) wake() { t.awake.Lock() }

func (t *Tidying) end() {
	t.hungUp.Store(true)
	if t.tidier != nil {
		t.tidier.Release()
	}
}
