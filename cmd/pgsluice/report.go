package main

import (
	"encoding/json"
	"os"
	"strings"

	"pgsluice/internal/printable"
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
	return writeJSON(os.Stdout, report)
}

func writeJSON(to *os.File, report any) error {
	var document strings.Builder
	encoder := json.NewEncoder(&document)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(report); err != nil {
		return err
	}
	_, err := to.WriteString(printable.Lines(document.String())) // The encoder leaves some controls as they are.
	return err
}
