// Package pgtest finds or installs PostgreSQL and runs throw-away servers for
// the tests, the demo and the benchmarks.
package pgtest

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

// The supported PostgreSQL majors.
const (
	oldestMajor  = 12
	DefaultMajor = 18 // the newest that is released; a later one comes from the Tree
	newestMajor  = 19
)

// MajorVariable names the environment variable that picks the tests' major.
const MajorVariable = "PGSLUICE_TEST_MAJOR"

// Installation is one major's programs on this machine.
type Installation struct {
	Major  int
	BinDir string
}

// Program returns the path of one of the installation's programs, such as psql.
func (i Installation) Program(name string) string { return filepath.Join(i.BinDir, name) }

// MajorFromEnv returns the major that MajorVariable asks for, or 0 for any.
func MajorFromEnv() (int, error) {
	value := os.Getenv(MajorVariable)
	if value == "" {
		return 0, nil
	}
	major, err := strconv.Atoi(value)
	if err != nil || major < oldestMajor || major > newestMajor {
		return 0, fmt.Errorf("%s is %q: set it to a major from %d to %d", MajorVariable, value, oldestMajor, newestMajor)
	}
	return major, nil
}

// Find returns the programs of a major, installing them if the machine has none.
func Find(ctx context.Context, major int, progress io.Writer) (Installation, error) {
	return Options{Major: major, Progress: progress}.installation(ctx)
}

func (o Options) installation(ctx context.Context) (Installation, error) {
	major, progress, conda := o.Major, cmp.Or(o.Progress, io.Discard), has("micromamba")
	switch {
	case major != 0 && (major < oldestMajor || major > newestMajor):
		return Installation{}, fmt.Errorf("PostgreSQL %d is not supported: choose a major from %d to %d", major, oldestMajor, newestMajor)
	case o.Extensions && major != 0 && major != DefaultMajor:
		return Installation{}, fmt.Errorf("pgvector and PostGIS come with PostgreSQL %d, not %d: choose that major", DefaultMajor, major)
	case o.Extensions:
		return fromConda(ctx, DefaultMajor, progress, "pgvector", "postgis")
	case o.TimescaleDB && major != 0 && major != timescaleMajor:
		return Installation{}, fmt.Errorf("TimescaleDB comes with PostgreSQL %d, not %d: choose that major", timescaleMajor, major)
	case o.TimescaleDB:
		return fromTree(ctx, timescaleMajor, progress)
	case conda && major == 0:
		major = DefaultMajor
	}
	cache, err := cacheDir()
	if err != nil {
		return Installation{}, err
	}
	switch found, ok := locate(ctx, cache, major); {
	case ok:
		return found, nil
	case major > DefaultMajor:
		return fromTree(ctx, major, progress)
	case conda:
		return fromConda(ctx, major, progress)
	}

	lock, err := lockCache(ctx, cache)
	if err != nil {
		return Installation{}, err
	}
	defer lock.Close()
	if found, ok := locate(ctx, cache, major); ok {
		return found, nil // installed by whoever held the lock
	}
	if err := installFromSystem(ctx, major, progress, o.Confirm); err != nil {
		return Installation{}, err
	}
	if found, ok := locate(ctx, cache, major); ok {
		return found, nil
	}
	return Installation{}, fmt.Errorf("the installed packages hold no usable %s: %s", describe(major), installAdvice)
}

func describe(major int) string {
	if major == 0 {
		return fmt.Sprintf("PostgreSQL %d to %d", oldestMajor, DefaultMajor)
	}
	return fmt.Sprintf("PostgreSQL %d", major)
}

// locate returns the asked major or, for 0, the newest released one present.
func locate(ctx context.Context, cache string, major int) (Installation, bool) {
	for m := cmp.Or(major, DefaultMajor); m >= cmp.Or(major, oldestMajor); m-- {
		for _, dir := range candidateDirs(cache, m) {
			if found := (Installation{m, dir}); found.usable(ctx) {
				return found, true
			}
		}
	}
	return Installation{}, false
}

func candidateDirs(cache string, major int) (dirs []string) {
	if prefix := filepath.Join(cache, strconv.Itoa(major)); installed(prefix, condaProof) {
		dirs = append(dirs, filepath.Join(prefix, "bin"))
	}
	for _, layout := range []string{
		"/usr/lib/postgresql/%d/bin",
		"/usr/pgsql-%d/bin",
		"/usr/libexec/postgresql%d",
		"/opt/homebrew/opt/postgresql@%d/bin",
		"/usr/local/opt/postgresql@%d/bin",
	} {
		dirs = append(dirs, fmt.Sprintf(layout, major))
	}
	if path, err := exec.LookPath("postgres"); err == nil {
		if path, err = filepath.EvalSymlinks(path); err == nil {
			dirs = append(dirs, filepath.Dir(path))
		}
	}
	return dirs
}

// usable runs the server program as the user who will run the server, which
// rules out client-only packages and directories that only root can read.
func (i Installation) usable(ctx context.Context) bool {
	out, err := serverCommand(ctx, i.Program("postgres"), "--version").Output()
	return err == nil && exists(i.Program("initdb")) && strings.Contains(string(out), fmt.Sprint("(PostgreSQL) ", i.Major))
}

func has(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
