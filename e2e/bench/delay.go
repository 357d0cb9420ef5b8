package main

import (
	"bytes"
	"net"
	"time"

	"golang.org/x/sys/unix"

	"pgsluice/internal/pgtest"
)

// startDelay returns the address of a relay that adds roundTrip to the way to upstream and back.
// Like a network, it delays each piece of data without making the next one wait.
func (t *trial) startDelay(upstream string, roundTrip time.Duration) (string, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(pgtest.Host, "0"))
	if err != nil {
		return "", err
	}
	t.atEnd(func() { _ = listener.Close() })
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", upstream)
			if err != nil {
				_ = near.Close()
				continue
			}
			go copyLate(far, near, roundTrip/2)
			go copyLate(near, far, roundTrip/2)
		}
	}()
	return listener.Addr().String(), nil
}

func copyLate(to, from net.Conn, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	inFlight := make(chan packet, 256)
	go func() {
		defer close(inFlight)
		buffer := make([]byte, 64<<10)
		for {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			inFlight <- packet{bytes.Clone(buffer[:n]), time.Now().Add(delay)}
		}
	}()
	for p := range inFlight {
		sleepUntil(p.due)
		_, _ = to.Write(p.data) // if this end is gone, the opposite copy closes from
	}
	_ = to.Close()
}

// sleepUntil asks the kernel, because Go's timers round a short sleep up to a millisecond.
func sleepUntil(due time.Time) {
	for left := time.Until(due); left > 0; left = time.Until(due) {
		timeout := unix.NsecToTimeval(left.Nanoseconds())
		_, _ = unix.Select(0, nil, nil, nil, &timeout)
	}
}
