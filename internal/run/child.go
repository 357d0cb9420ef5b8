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
// The exit statuses that are not the command's.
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

// runChild runs the command in our own process group, where job control and the terminal reach it.
func runChild(command []string, env libpq.Environment, signals <-chan os.Signal) (Exit, error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	if err := cmd.Start(); errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return Exit{Status: statusNotFound}, fmt.Errorf("%s: command not found", command[0])
	} else if err != nil {
		return Exit{Status: statusNotExecutable}, err
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	for {
		select {
		case s := <-signals:
			// The terminal has sent its keys to the command too, and many take a second Ctrl-C for "abort".
			if fromKeys := s == syscall.SIGINT || s == syscall.SIGQUIT; !fromKeys || !inForeground() {
				_ = cmd.Process.Signal(s)
			}
		case err := <-ended:
			if cmd.ProcessState == nil {
				return Exit{Status: StatusOwnFailure}, err
			}
			if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
				return Exit{Status: 128 + int(status.Signal()), Signal: status.Signal()}, nil
			}
			return Exit{Status: cmd.ProcessState.ExitCode()}, nil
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
