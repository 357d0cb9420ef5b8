package pgtest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"
)

const installAdvice = "install PostgreSQL's server programs and put them on PATH, or install micromamba"

// rootCache is outside root's home, which the server's user cannot read.
const rootCache = "/var/tmp/pgsluice"

func cacheDir() (string, error) {
	if os.Geteuid() != 0 {
		dir, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("find a cache directory: %w", err)
		}
		cache := filepath.Join(dir, "pgsluice", "postgres")
		return cache, os.MkdirAll(cache, 0o755)
	}
	if err := os.MkdirAll(rootCache, 0o755); err != nil {
		return "", err
	}
	// Anyone can create a name in /var/tmp, and root runs what it finds there.
	info, err := os.Lstat(rootCache)
	if err != nil {
		return "", err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || !info.IsDir() || stat.Uid != 0 || info.Mode().Perm()&0o022 != 0 {
		return "", fmt.Errorf("%s is not a directory that only root can write: remove it and try again", rootCache)
	}
	// The server's user must get in, whatever the umask is.
	cache := filepath.Join(rootCache, "postgres")
	return cache, errors.Join(os.MkdirAll(cache, 0o755), os.Chmod(cache, 0o755), os.Chmod(rootCache, 0o755))
}

// lockCache waits for the right to install. Closing the file gives it up.
func lockCache(ctx context.Context, cache string) (*os.File, error) {
	file, err := os.OpenFile(filepath.Join(cache, "install.lock"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, err
	}
	for {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, syscall.EWOULDBLOCK) || ctx.Err() != nil {
			_ = file.Close()
			return nil, fmt.Errorf("wait for another installation in %s: %w", cache, cmp.Or(ctx.Err(), err))
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// An installation cannot be built aside and renamed, since its path is written
// into its programs. A file with this suffix sits beside it until it is whole.
const incomplete = ".incomplete"

func installed(dir, proof string) bool {
	return exists(filepath.Join(dir, proof)) && !exists(dir+incomplete)
}

// install has a command fill a directory of the cache, unless that is done. proof is a file that the command makes there.
func install(ctx context.Context, progress io.Writer, what, dir, proof string, command ...string) error {
	if installed(dir, proof) {
		return nil
	}
	lock, err := lockCache(ctx, filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer lock.Close()
	if installed(dir, proof) {
		return nil // by whoever held the lock
	}
	fmt.Fprintf(progress, "Installing %s into %s\n", what, dir)
	if err := errors.Join(os.WriteFile(dir+incomplete, nil, 0o600), os.RemoveAll(dir)); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.ExtraFiles = []*os.File{lock} // an installer that outlives us keeps the lock
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("install %s: %w\n%s", what, err, lastLines(out))
	}
	if os.Geteuid() == 0 { // a strict umask would lock the server's user out
		if err := exec.CommandContext(ctx, "chmod", "-R", "a+rX", dir).Run(); err != nil {
			return fmt.Errorf("make %s readable: %w", dir, err)
		}
	}
	return os.Remove(dir + incomplete)
}

const condaProof = "bin/postgres"

// fromConda gives a server with extensions a prefix of its own, since PostGIS is large.
func fromConda(ctx context.Context, major int, progress io.Writer, extensions ...string) (Installation, error) {
	cache, err := cacheDir()
	if err != nil {
		return Installation{}, err
	}
	prefix := filepath.Join(cache, strconv.Itoa(major))
	if len(extensions) > 0 {
		prefix += "-extensions"
	}
	create := []string{
		"micromamba", "create", "--quiet", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge",
		fmt.Sprintf("postgresql=%d", major), "tzdata", // older builds need it without saying so
	}
	err = install(ctx, progress, describe(major)+" from conda-forge", prefix, condaProof, append(create, extensions...)...)
	return Installation{major, filepath.Join(prefix, "bin")}, err
}

func installFromSystem(ctx context.Context, major int, progress io.Writer, confirm func(string) bool) error {
	steps := systemSteps(major)
	if steps == nil {
		return fmt.Errorf("found neither %s nor a package manager that has it: %s", describe(major), installAdvice)
	}
	question := fmt.Sprintf("Found no %s. These commands install it on this system, and may start a server that stays:\n", describe(major))
	for i, step := range steps {
		if os.Geteuid() != 0 && step[0] != "brew" {
			steps[i] = append([]string{"sudo"}, step...)
		}
		question += "  " + strings.Join(steps[i], " ") + "\n"
	}
	if confirm != nil && !confirm(question+"Run them?") {
		return errors.New("nothing was installed: " + installAdvice)
	}
	for _, step := range steps {
		line := strings.Join(step, " ")
		fmt.Fprintf(progress, "Installing %s: %s\n", describe(major), line)
		cmd := exec.CommandContext(ctx, step[0], step[1:]...)
		cmd.Env = append(os.Environ(), "DEBIAN_FRONTEND=noninteractive")
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s\n%s", line, err, lastLines(out), installAdvice)
		}
	}
	return nil
}

func systemSteps(major int) [][]string {
	switch {
	case has("apt-get"):
		name := "postgresql"
		if major != 0 {
			name = fmt.Sprintf("postgresql-%d", major)
		}
		return [][]string{{"apt-get", "update"}, {"apt-get", "install", "--yes", "--no-install-recommends", name}}
	case has("dnf") && major == 0:
		return [][]string{{"dnf", "install", "--assumeyes", "postgresql-server", "postgresql-contrib"}}
	case has("brew"):
		return [][]string{{"brew", "install", fmt.Sprintf("postgresql@%d", cmp.Or(major, DefaultMajor))}}
	}
	return nil
}

func lastLines(out []byte) string {
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	return strings.Join(lines[max(0, len(lines)-15):], "\n")
}
