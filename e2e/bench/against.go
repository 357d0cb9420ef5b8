package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

const (
	baselineColumn = "Baseline"
	allowedLoss    = 0.05
)

var overBaseline = ratio{"Against the baseline", baselineColumn, proxiedRoute.column}

// buildCommit unpacks a commit into dir, and returns the path of its binary.
func buildCommit(ctx context.Context, commit, dir string) (string, error) {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", err
	}
	archive, binary := dir+".tar", filepath.Join(dir, "pgsluice")
	for _, args := range [][]string{{"git", "archive", "--output", archive, "--end-of-options", commit}, {"tar", "-xf", archive, "-C", dir}} {
		if out, err := exec.CommandContext(ctx, args[0], args[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("--against %s: %s: %w: %s", commit, args[0], err, out)
		}
	}
	return binary, buildBinary(ctx, dir, commit, binary)
}

// sideBySide turns a suite's loads into comparisons of two proxies, and drops its other rows.
func sideBySide(s suite) suite {
	compared := routeSuite(s.name, []route{{column: baselineColumn}, proxiedRoute}, []ratio{overBaseline})
	for _, r := range s.rows {
		if r.load == nil {
			continue
		}
		pair := *r.load
		current := pair.routes[slices.IndexFunc(pair.routes, func(r route) bool { return r.accelerate != never })]
		current.column = proxiedRoute.column
		pair.routes = []route{{column: baselineColumn, proxied: true, baseline: true, flags: current.flags, accelerate: either}, current}
		r.target = target{}
		r.measure = func(ctx context.Context, t *trial) error {
			err := pair.measure(ctx, t)
			if err == nil && lost(*t.result) {
				t.flag("takes %s longer than %s", percent(1/t.result.ratio(overBaseline)-1), t.Against)
			}
			return err
		}
		compared.rows = append(compared.rows, r)
	}
	return compared
}

func lost(r result) bool { return 1/r.ratio(overBaseline) > 1+allowedLoss }
