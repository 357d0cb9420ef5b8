package run

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"pgsluice/internal/libpq"
)

// The statuses that are not the command's own, as in env(1).
const (
	StatusOwnFailure    = 125
	statusNotExecutable = 126
	statusNotFound      = 127
)

// Exit is how the command ended.
type Exit struct {
	Status int            // as a shell reports it
	Signal syscall.Signal // zero unless one ended it
}

// catchSignals leaves alone what nohup or a shell has ignored, so that the command inherits that.
func catchSignals() chan os.Signal {
	signals := make(chan os.Signal, 8)
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
		}
	}
	// A closed standard error must not cost the command its connections.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return signals
}

// child runs in our own process group, where job control and the terminal reach it.
type child struct {
	process *os.Process
	ended   chan Exit
	reaped  chan struct{} // closed when we have no child left, adopted ones included
}

// startChild returns the status that goes with an error.
func startChild(command []string, env libpq.Environment) (*child, int, error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	if err := cmd.Start(); errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return nil, statusNotFound, fmt.Errorf("%s: command not found", command[0])
	} else if err != nil {
		return nil, statusNotExecutable, err
	}
	c := &child{cmd.Process, make(chan Exit, 1), make(chan struct{})}
	go c.reap(cmd.Process.Pid)
	return c, 0, nil
}

// reap takes orphans too as they end, since a script that waits for one would take its zombie for alive.
func (c *child) reap(own int) {
	defer close(c.reaped)
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case errors.Is(err, syscall.ECHILD):
			return
		case pid == own:
			exit := Exit{Status: status.ExitStatus()}
			if status.Signaled() {
				exit = Exit{Status: 128 + int(status.Signal()), Signal: status.Signal()}
			}
			c.ended <- exit
			own = 0 // The number may be used again.
		}
	}
}

// wait passes signals on meanwhile.
func (c *child) wait(signals <-chan os.Signal) Exit {
	for {
		select {
		case s := <-signals:
			// The terminal has sent its keys to the command too, and many take a second Ctrl-C for "abort".
			if fromKeys := s == syscall.SIGINT || s == syscall.SIGQUIT; !fromKeys || !inForeground() {
				_ = c.process.Signal(s)
			}
		case exit := <-c.ended:
			return exit
		}
	}
}

func inForeground() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	group, err := unix.IoctlGetInt(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && group == syscall.Getpgrp()
}
