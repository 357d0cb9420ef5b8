package session

import (
	"sync/atomic"

	"pgsluice/internal/link"
)

// Fate is what becomes of one of the client's messages.
type Fate struct {
	position int64 // in the client's stream
	syncs    int   // how many came before it
	next     link.Watcher

	answered, refused atomic.Bool
	endings           atomic.Int64
}

// Done implements link.Watcher.
func (f *Fate) Done(outcome link.Outcome) {
	f.refused.Store(outcome.Skipped || outcome.SQLState != "")
	f.endings.Store(int64(outcome.Endings))
	f.answered.Store(true)
	if f.next != nil {
		f.next.Done(outcome)
	}
}

// Follow returns the Fate of the client's next message.
func (s *Session) Follow() *Fate {
	s.followed = &Fate{position: s.Client.Position(), syncs: s.syncs}
	return s.followed
}

// Answered reports whether the server has said what became of the message.
func (f *Fate) Answered() bool { return f.answered.Load() }

// Succeeded reports that it has carried the message out.
func (f *Fate) Succeeded() bool { return f.Answered() && !f.refused.Load() }

// Endings is as in link.Outcome, once the message is answered.
func (f *Fate) Endings() int { return int(f.endings.Load()) }

// SharesBatch reports that no Sync has followed the message. If that fails, the server skips the client's next one.
func (s *Session) SharesBatch(f *Fate) bool { return f.syncs == s.syncs }

func (s *Session) attachFate(route *link.Route) {
	if f := s.followed; f != nil && f.position == s.Client.Position() {
		f.next, route.Watcher, s.followed = route.Watcher, f, nil
	}
}
