//go:build pgxsuite

package pgxsuite

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// dialElsewhere use the server, but also a port or socket that is not ours.
var dialElsewhere = []string{"TestConnectWithFallback", "TestTraceConnect", "TestLogConnect", "TestLogAcquire"}

var serverVariable = regexp.MustCompile(`PGX_TEST_(DATABASE|(TCP|SCRAM_PASSWORD)_CONN_STRING)`)

// serverTests lists the tests and examples in dir that reach the server. The
// others say nothing about a proxy, and some of them dial made-up hosts.
func serverTests(t *testing.T, dir string) []string {
	files, err := filepath.Glob(filepath.Join(dir, "*_test.go"))
	if err != nil {
		t.Fatal(err)
	}
	functions := map[string]*ast.FuncDecl{}
	for _, path := range files {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for _, decl := range file.Decls {
			if f, ok := decl.(*ast.FuncDecl); ok && f.Recv == nil {
				functions[f.Name.Name] = f
			}
		}
	}

	reaches := map[string]bool{"defaultConnTestRunner": true}
	for known := 0; known != len(reaches); {
		known = len(reaches)
		for name, f := range functions {
			for node := range ast.Preorder(f) {
				ident, _ := node.(*ast.Ident)
				literal, _ := node.(*ast.BasicLit)
				if ident != nil && reaches[ident.Name] || literal != nil && serverVariable.MatchString(literal.Value) {
					reaches[name] = true
				}
			}
		}
	}

	var names []string
	for name := range reaches {
		isTest := strings.HasPrefix(name, "Test") || strings.HasPrefix(name, "Example")
		if isTest && !slices.Contains(dialElsewhere, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
