package main

import (
	"errors"

	"pgsluice/proxy"
)

// loadFlags is embedded by the commands that start a proxy.
type loadFlags struct {
	Mode       string   `group:"Acceleration" env:"PGSLUICE_MODE" enum:"on,observe,off" default:"on" help:"on accelerates, observe only gives verdicts, off only relays and traces."`
	MinRows    int      `group:"Acceleration" env:"PGSLUICE_MIN_ROWS" default:"${min_rows}" help:"Leave smaller statements alone. Below the default, try all others."`
	MinUpserts int      `group:"Acceleration" env:"PGSLUICE_MIN_UPSERTS" default:"${min_upserts}" help:"Leave a prepared upsert alone until it has run this often on its connection."`
	Include    []string `group:"Acceleration" env:"PGSLUICE_INCLUDE" placeholder:"PATTERN" help:"Accelerate only tables that match, such as sales.*."`
	Exclude    []string `group:"Acceleration" env:"PGSLUICE_EXCLUDE" placeholder:"PATTERN" help:"Never accelerate tables that match."`
	Vouch      []string `group:"Acceleration" env:"PGSLUICE_VOUCH" placeholder:"NAME" help:"Let SCHEMA.FUNCTION or extension:NAME run with triggers off, unread. If it writes, orphans can be committed."`
	Notices    bool     `group:"Acceleration" env:"PGSLUICE_NOTICES" help:"Send each verdict to the client as a NOTICE."`

	MemoryBudget byteSize `group:"Limits" env:"PGSLUICE_MEMORY_BUDGET" default:"${memory_budget}" help:"Memory for keys, held replies and statements; the rest spills to disk."`
	TempDir      string   `group:"Limits" env:"PGSLUICE_TEMP_DIR" placeholder:"DIR" help:"Where keys spill, if not in the system's temporary directory."`
	InspectLimit byteSize `group:"Limits" env:"PGSLUICE_INSPECT_LIMIT" default:"${inspect_limit}" help:"Larger statements are relayed unread."`
}

func (c *loadFlags) addTo(config proxy.Config) proxy.Config {
	config.Mode, config.MinRows, config.MinUpserts = proxy.Mode(c.Mode), c.MinRows, c.MinUpserts
	config.Include, config.Exclude, config.Notices = c.Include, c.Exclude, c.Notices
	config.Vouch = c.Vouch
	config.MemoryBudget, config.TempDir, config.InspectLimit = int64(c.MemoryBudget), c.TempDir, int(c.InspectLimit)
	return config
}

// check also refuses the zeros that the config would take for "default".
func (c *loadFlags) check(config proxy.Config) error {
	switch {
	case c.MinRows == 0:
		return errors.New("--min-rows must be at least 1")
	case c.MinUpserts == 0:
		return errors.New("--min-upserts must be at least 1")
	case c.MemoryBudget == 0:
		return errors.New("--memory-budget must be more than 0")
	case c.InspectLimit == 0:
		return errors.New("--inspect-limit must be more than 0")
	}
	return config.CheckLimits()
}
