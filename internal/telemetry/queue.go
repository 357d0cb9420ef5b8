package telemetry

import "sync/atomic"

// queue is a bounded queue that drops when it is full. Its reader polls and
// never parks on the channel, so push never has a goroutine to wake.
type queue[T any] struct {
	items   chan T
	dropped atomic.Uint64
}

func newQueue[T any](size int) *queue[T] {
	return &queue[T]{items: make(chan T, size)}
}

func (q *queue[T]) push(item T) {
	select {
	case q.items <- item:
	default:
		q.dropped.Add(1)
	}
}

// drain handles the items that were waiting when it was called. Only one
// goroutine may call it.
func (q *queue[T]) drain(handle func(T)) {
	for range len(q.items) {
		handle(<-q.items)
	}
}
