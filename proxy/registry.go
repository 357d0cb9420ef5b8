package proxy

import (
	"container/list"
	"context"
	"fmt"
	"sync"

	"github.com/jackc/pgerrcode"

	"pgsluice/internal/login"
	"pgsluice/internal/session"
)

// minLobbySize keeps a small --max-connections from crowding out cancel requests.
const minLobbySize = 1024

var (
	errShuttingDown = &login.Refusal{Code: pgerrcode.CannotConnectNow, Message: "the proxy is shutting down"}
	errLobbyFull    = &login.Refusal{
		Code:    pgerrcode.TooManyConnections,
		Message: "too many connections have not sent a startup packet, and this was the oldest",
	}
)

// registry knows every connection. A socket starts in the lobby. A cancel
// request or a refusal ends there; a login moves on to one of the limited slots.
type registry struct {
	maxSlots int

	mu       sync.Mutex
	lobby    list.List // of *visitor, oldest first
	slots    map[*visitor]struct{}
	byKey    map[string]*session.Session
	cancels  int // being forwarded
	draining bool
	drained  chan struct{} // closed once draining leaves no slot and no cancel
}

// visitor is one socket's entry. The registry's lock guards its fields.
type visitor struct {
	evict   context.CancelCauseFunc
	place   *list.Element
	key     string
	session *session.Session // nil until the login is over
}

func newRegistry(maxSlots int) *registry {
	return &registry{
		maxSlots: maxSlots,
		slots:    map[*visitor]struct{}{},
		byKey:    map[string]*session.Session{},
		drained:  make(chan struct{}),
	}
}

// arrive makes room by evicting the oldest visitor. Refusing the newest would
// let silent sockets lock everyone out.
func (r *registry) arrive(evict context.CancelCauseFunc) *visitor {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.lobby.Len() >= max(r.maxSlots, minLobbySize) {
		if oldest, ok := r.lobby.Remove(r.lobby.Front()).(*visitor); ok {
			oldest.evict(errLobbyFull)
		}
	}
	v := &visitor{evict: evict}
	v.place = r.lobby.PushBack(v)
	return v
}

// admit gives v a slot, or the reason why not.
func (r *registry) admit(v *visitor) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.draining:
		return errShuttingDown
	case len(r.slots) >= r.maxSlots:
		return &login.Refusal{
			Code:    pgerrcode.TooManyConnections,
			Message: fmt.Sprintf("too many connections: the limit is %d", r.maxSlots),
			Hint:    "Close some, or raise --max-connections.",
		}
	}
	r.lobby.Remove(v.place)
	r.slots[v] = struct{}{}
	return nil
}

// attach makes a session known to cancel requests and to drain. It drains
// the session if that began during the login.
func (r *registry) attach(v *visitor, key string, s *session.Session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.draining {
		s.Drain()
	}
	v.key, v.session = key, s
	if key != "" {
		r.byKey[key] = s
	}
}

// release frees v's slot, if it has one.
func (r *registry) release(v *visitor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.slots, v)
	if r.byKey[v.key] == v.session {
		delete(r.byKey, v.key)
	}
	r.signalIfDrained()
}

// leave takes v out of the lobby, if it is still there.
func (r *registry) leave(v *visitor) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lobby.Remove(v.place)
}

// beginCancel returns the session with that key, if it is one of ours. A drain
// waits for the matching endCancel.
func (r *registry) beginCancel(key string) *session.Session {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cancels++
	return r.byKey[key]
}

func (r *registry) endCancel() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cancels--
	r.signalIfDrained()
}

// close admits nobody from now on, and returns the sessions that are open.
func (r *registry) close() []*session.Session {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.draining = true
	r.signalIfDrained()
	var open []*session.Session
	for v := range r.slots {
		if v.session != nil {
			open = append(open, v.session)
		}
	}
	return open
}

func (r *registry) signalIfDrained() {
	select {
	case <-r.drained:
	default:
		if r.draining && len(r.slots) == 0 && r.cancels == 0 {
			close(r.drained)
		}
	}
}
