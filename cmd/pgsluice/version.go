package main

import (
	"fmt"
	"runtime/debug"
)

// version is set by make, with -ldflags "-X main.version=...".
var version string

type versionCommand struct{}

func (versionCommand) Run() error {
	_, err := fmt.Println("pgsluice", buildVersion())
	return err
}

// buildVersion falls back on the version that the Go tool derives from the commit.
func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
