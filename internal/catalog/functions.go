package catalog

import (
	"slices"
	"strings"

	"pgsluice/internal/sqlcode"
)

// Function is a row of pg_proc. Of a built-in one, only the first group of fields is read.
type Function struct {
	OID                 uint32
	Schema, Name        string
	Volatile, Immutable bool
	Aggregate, Trigger  bool
	Named               bool // an identifier of the statement could mean it

	Language, Extension string
	Definer             bool     // it runs as its owner
	Types               []uint32 // of its arguments and result
	Version             FunctionVersion
	// These are dropped once read.
	Source, Atomic, Defaults string
	Settings                 []string

	Alias   string       `json:"-"` // the built-in that an internal function stands for
	Vouched bool         `json:"-"` // by the operator, so its body is not read
	Body    sqlcode.Body `json:"-"`
	Stored  Expression   `json:"-"` // its arguments' defaults, and a body that is kept as a tree
}

// FunctionVersion tells a GRANT from any other change to a function.
type FunctionVersion struct {
	Row, Rights  string
	Content      int64  // a hash of all but the rights
	Dependencies string // CREATE OR REPLACE writes these rows again, even for the same text
	// Swept says that one transaction last wrote every function of its schema, as GRANT ON ALL FUNCTIONS does.
	Swept bool
}

// Compiled reports whether the function is written in C.
func (f *Function) Compiled() bool {
	return !f.Aggregate && (f.Language == "c" || f.Language == "internal")
}

func (f *Function) read(vouched Vouched) {
	if f.OID < FirstUserOID {
		return
	}
	f.Vouched = vouched.covers(f)
	if f.Language == "internal" {
		f.Alias = f.Source
	}
	if f.Stored.Tree = f.Defaults; !f.Vouched {
		if f.Body = f.readBody(); f.Body.Refusal == "" {
			f.Stored.Tree += f.Atomic
		}
	}
	f.Stored.readTree()
	f.Source, f.Atomic, f.Defaults, f.Settings = "", "", "", nil
}

func (f *Function) readBody() sqlcode.Body {
	for _, setting := range f.Settings {
		if name, _, _ := strings.Cut(setting, "="); !sqlcode.HarmlessSetting(name) || name == "role" || name == "session_authorization" {
			return sqlcode.Body{Refusal: "sets " + name}
		}
	}
	switch {
	case f.Aggregate:
		return sqlcode.Body{Refusal: "is an aggregate"}
	case f.Atomic != "":
		return sqlcode.Body{Refusal: refuseAtomic(f.Atomic)}
	case f.Language == "sql":
		return sqlcode.ReadSQL(f.Source)
	case f.Language == "plpgsql":
		return sqlcode.ReadPLpgSQL(f.Source)
	}
	return sqlcode.Body{Refusal: "is in language " + f.Language}
}

// CodeReplacedSince reports whether a user's function that both know has been rewritten in
// anything but its rights. The same text counts, since another could have run in between.
func (f *Facts) CodeReplacedSince(old *Facts) bool {
	return slices.ContainsFunc(f.Functions, func(function Function) bool {
		earlier := old.Function(function.OID)
		if earlier == nil { // it may have been dropped and made again
			return slices.ContainsFunc(old.Functions, func(o Function) bool { return o.Name == function.Name && f.Function(o.OID) == nil })
		}
		was, is := earlier.Version, function.Version
		if was.Content != is.Content || was.Dependencies != is.Dependencies {
			return true
		}
		// A row that is new but the same has had a GRANT repeated, or an ALTER undone. With no dependencies it may have had anything.
		granted := is.Rights != "" && is.Dependencies != "{}" && (is.Swept || !f.exposedToAlter(&function))
		return was.Row != is.Row && was.Rights == is.Rights && !granted
	})
}

// exposedToAlter reports whether other code could run while a function has another name, owner or role.
func (f *Facts) exposedToAlter(function *Function) bool {
	return function.Named || slices.ContainsFunc(f.Relations, func(r Relation) bool { return r.RowSecurity }) ||
		slices.ContainsFunc(f.Functions, func(caller Function) bool { return slices.Contains(caller.Body.Calls, function.Name) })
}

func (f *Facts) wordsInBodies() (n int) {
	for i := range f.Functions {
		n += len(f.Functions[i].Body.Names)
	}
	return n
}

// followCode adds what functions, triggers and hooks refer to.
func (f *Facts) followCode(s *scope) {
	s.HasClasses, s.KeepsTypes = f.HasClasses, f.keepsTypes
	s.read(f.Mentioned...)
	for _, t := range f.Triggers {
		if t.Internal == "" && t.Enabled != "D" && t.Type&s.lookup.Events != 0 {
			s.Functions = append(s.Functions, t.Function)
		}
	}
	casts := s.lookup.Casts
	for i := range f.Functions {
		function := &f.Functions[i]
		casts = casts || function.OID >= FirstUserOID && function.Body.Refusal == ""
		s.Types = append(s.Types, function.Types...)
		s.evaluate(&function.Stored)
		s.BodyNames, s.BodyTables = append(s.BodyNames, function.Body.Names...), append(s.BodyTables, function.Body.Tables...)
		s.BodyCalls, s.BodyOperators = append(s.BodyCalls, function.Body.Calls...), append(s.BodyOperators, function.Body.Operators...)
	}
	for _, hook := range f.Hooks {
		switch {
		case hook.Kind == relabelling && f.inPlay(hook.Left):
			s.Types = append(s.Types, hook.Right)
		case hook.Kind == UserOperator:
			s.Operators, s.Types = append(s.Operators, hook.Partners...), append(s.Types, hook.Left, hook.Right)
			s.Functions = append(s.Functions, hook.Function)
		case f.RunsUnnamed(hook, casts):
			s.Functions = append(s.Functions, hook.Function)
		}
	}
}

// evaluate adds what a stored expression refers to.
func (s *scope) evaluate(e *Expression) {
	s.read(e.Relations...)
	s.Types, s.Operators = append(s.Types, e.Types...), append(s.Operators, e.Operators...)
	s.Functions = append(append(s.Functions, e.Calls...), e.Supports...)
}
