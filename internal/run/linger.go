package run

import (
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	lingerInterval = 5 * time.Millisecond
	// settleTime is for the connections of a command that has just ended.
	settleTime = 500 * time.Millisecond
	// connectGrace is how long a process that the command left running may go without a connection.
	connectGrace = 10 * time.Second
	// firstFreeDescriptor is above those that a shell script may use.
	firstFreeDescriptor = 64
)

// watchHeirs leaves a pipe open for the command and its descendants to inherit.
// The function gives up our own end, and returns a channel that closes with the last of theirs.
func watchHeirs() (func() <-chan struct{}, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer writer.Close()
	inherited, err := unix.FcntlInt(writer.Fd(), unix.F_DUPFD, firstFreeDescriptor)
	return func() <-chan struct{} {
		_ = unix.Close(inherited)
		gone := make(chan struct{})
		go func() {
			_, _ = reader.Read(make([]byte, 1))
			close(gone)
		}()
		return gone
	}, err
}

// linger keeps the proxies up for loads that the command left in the background, which may not have connected yet.
func (r *runner) linger(heirs <-chan struct{}, signals <-chan os.Signal) {
	settled, lastBusy, waiting := time.After(settleTime), time.Now(), false
	_, closedBefore := r.report.connections()
	for {
		open, closed := r.report.connections()
		switch {
		case open > 0 || closed > closedBefore:
			lastBusy, closedBefore = time.Now(), closed
		case heirs == nil:
			return
		case time.Since(lastBusy) > connectGrace:
			fmt.Fprintln(os.Stderr, "pgsluice: processes that the command left running can no longer connect through the proxy")
			return
		}
		select {
		case <-heirs:
			heirs = nil
		case <-settled:
			waiting = true
			fmt.Fprintln(os.Stderr, "pgsluice: the command has ended; waiting for the connections and processes that it left. Ctrl-C cuts them off.")
		case s := <-signals:
			// An earlier one is the one that ended the command. A hang-up is what nohup is meant to survive.
			if waiting && (s == syscall.SIGINT || s == syscall.SIGTERM || s == syscall.SIGQUIT) {
				return
			}
		case <-time.After(lingerInterval):
		}
	}
}

// stopProxies returns the number of connections that it cut. An idle one counts: its next statement is lost.
func (r *runner) stopProxies() int {
	ctx, cancel := context.WithTimeout(context.Background(), settleTime)
	defer cancel()
	_, before := r.report.connections()
	for _, p := range r.proxies {
		_ = p.Shutdown(ctx)
	}
	_, after := r.report.connections()
	return after - before
}
