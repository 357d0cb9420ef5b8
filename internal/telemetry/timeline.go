package telemetry

import (
	"slices"
	"sync"
	"time"
)

const timelinePoints = 300

// timeline keeps the latency of all statements for each of the last seconds.
type timeline struct {
	mu     sync.Mutex
	last   reading
	points []Point
}

func (t *timeline) sample(now time.Time, total *tally) {
	t.mu.Lock()
	defer t.mu.Unlock()
	current := total.read()
	interval := current
	interval.subtract(&t.last)
	t.last = current
	if len(t.points) == timelinePoints {
		t.points = slices.Delete(t.points, 0, 1)
	}
	t.points = append(t.points, Point{Time: now, Latency: interval.latency()})
}

// Timeline returns one point a second for the last five minutes, oldest first.
func (r *Recorder) Timeline() []Point {
	r.timeline.mu.Lock()
	defer r.timeline.mu.Unlock()
	return append([]Point{}, r.timeline.points...)
}
