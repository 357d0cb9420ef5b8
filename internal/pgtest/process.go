package pgtest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

// nobody is the user and group that run the server for root, whom Postgres refuses.
const nobody = 65534

// serverCommand runs a program as the server's user, free of the caller's PG*
// variables, and in its own process group so that Ctrl-C reaches only our caller.
func serverCommand(ctx context.Context, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = "/"
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "LC_ALL=C", "TZ=UTC"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

// Companion prepares a program, such as a pooler, to run as the server's user. It
// gets a directory of this name in SocketDir, with these files, which goes with the server.
func (s *Server) Companion(name string, files map[string]string, program string, args ...string) (*exec.Cmd, error) {
	cmd := serverCommand(context.Background(), program, args...)
	cmd.Dir = filepath.Join(s.SocketDir, name)
	err := errors.Join(os.Mkdir(cmd.Dir, 0o700), giveToServer(cmd.Dir))
	for file, content := range files {
		err = errors.Join(err, writeServerFile(filepath.Join(cmd.Dir, file), []byte(content)))
	}
	return cmd, err
}

func giveToServer(path string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	return os.Chown(path, nobody, nobody)
}

// startJanitor has the server stopped and its directory removed once the pipe from
// this process closes, which the kernel sees to however this process ends.
func (s *Server) startJanitor() error {
	const script = `read -r _; "$1" stop --mode=immediate --pgdata="$3"; rm -rf "$2"`
	cmd := serverCommand(context.Background(), "/bin/sh", "-c", script, "pgsluice-janitor", s.Program("pg_ctl"), s.SocketDir, s.DataDir)
	pipe, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	s.stop = sync.OnceValue(func() error {
		_, _ = pipe.Close(), cmd.Wait()
		return os.RemoveAll(s.SocketDir) // in case the server's user could not
	})
	return cmd.Start()
}

// FreePort returns a loopback port that nothing listens on. It lies below the
// range of outgoing connections, so it stays free across a restart.
func FreePort() (int, error) {
	var err error
	for range 100 {
		port := 10000 + rand.IntN(22000)
		var listener net.Listener
		if listener, err = net.Listen("tcp", net.JoinHostPort(Host, strconv.Itoa(port))); err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}
