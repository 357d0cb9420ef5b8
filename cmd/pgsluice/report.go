package main

import (
	"encoding/json"
	"os"
)

// reportFormat is embedded by the commands that print a report.
type reportFormat struct {
	JSON bool `name:"json" help:"Print the report as JSON."`
}

func (f reportFormat) print(report interface{ Text() string }) error {
	if !f.JSON {
		_, err := os.Stdout.WriteString(report.Text())
		return err
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}
