package run

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"

	"golang.org/x/sys/unix"

	"pgsluice/internal/libpq"
)

// A daemon that the command leaves may load at any time, or never end. So the process that
// the user starts is only a front: a copy of it runs the proxies, and can stay when it returns.

// frontVariable gives the copy the descriptor on which the front takes an Exit.
const frontVariable = "PGSLUICE_RUN_FRONT"

// firstFreeDescriptor is above those that a shell script may use.
const firstFreeDescriptor = 64

// socketPair has one end for us, and one that children inherit.
func socketPair() (ours *os.File, theirs int, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
	if err != nil {
		return nil, 0, err
	}
	defer unix.Close(ends[1])
	unix.CloseOnExec(ends[0])
	theirs, err = unix.FcntlInt(uintptr(ends[1]), unix.F_DUPFD, firstFreeDescriptor)
	return os.NewFile(uintptr(ends[0]), "socket"), theirs, err
}

// InFront reports whether this process must call Front, and not Run.
func InFront() bool { return os.Getenv(frontVariable) == "" }

// Front runs this program again, until that ends or detaches.
func Front() (Exit, error) {
	signals := catchSignals()
	defer signal.Stop(signals)
	ours, theirs, pairErr := socketPair()
	self, err := os.Executable()
	if err = errors.Join(err, pairErr); err != nil {
		return Exit{Status: StatusOwnFailure}, err
	}
	env := libpq.ParseEnvironment(append(os.Environ(), fmt.Sprint(frontVariable, "=", theirs)))
	back, _, err := startChild(append([]string{self}, os.Args[1:]...), env)
	if err != nil {
		return Exit{Status: StatusOwnFailure}, err
	}
	go func() {
		var exit Exit
		if json.NewDecoder(ours).Decode(&exit) == nil {
			back.ended <- exit
		}
	}()
	return back.wait(signals), nil
}

// takeFront hides the front's socket from the command. A SIGKILL that ends the front is passed on like any signal.
func takeFront(signals chan<- os.Signal) *os.File {
	fd, _ := strconv.Atoi(os.Getenv(frontVariable))
	_ = os.Unsetenv(frontVariable)
	unix.CloseOnExec(fd)
	front := os.NewFile(uintptr(fd), "front")
	go func() {
		_, _ = front.Read(make([]byte, 1))
		signals <- os.Kill
	}()
	return front
}

// detach lets the front return. It gives up the terminal and all inherited descriptors, whose readers would wait for us.
func detach(front *os.File, exit Exit) {
	_, _ = unix.Setsid()
	null, _ := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	open, _ := os.ReadDir("/dev/fd")
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Dup2(null, fd)
		}
	}
	_ = json.NewEncoder(front).Encode(exit)
}
