package statement

import (
	"slices"
	"strings"

	"pgsluice/internal/catalog"
	"pgsluice/internal/copyscan"
	"pgsluice/internal/sqlscan"
	"pgsluice/rewrite/reason"
)

// copyOptions are a COPY's options as written. The server refuses repeated or
// conflicting ones before it reads any data, so they need no checking here.
type copyOptions struct {
	values                  map[string]string
	forceNotNull, forceNull []string // "*" stands for all
}

// readCopy reads both syntaxes:
//
//	COPY t [(columns)] FROM STDIN [WITH] (option [value], …)
//	COPY [BINARY] t [(columns)] FROM STDIN [[USING] DELIMITERS 'x'] [WITH] option [AS] [value] …
func (l *Load) readCopy(s *Statement) *reason.Decline {
	options := &l.copy
	options.values = map[string]string{}
	head := NewCursor(s.SQL, l.Dialect.StandardStrings)
	for head.Accept(";") || head.Accept("copy") {
	}
	if head.Token.Start < s.TableStart() {
		options.values["format"] = "binary"
	}

	c := NewCursor(s.SQL[s.body:s.End], l.Dialect.StandardStrings)
	l.supplied = c.NameList()
	if !c.Accept("from") || !c.Accept("stdin") {
		return reason.Unreadable.Because("")
	}
	for !c.Done() {
		if c.Accept("with") || c.Accept("using") || c.Accept("(") || c.Accept(",") || c.Accept(")") {
			continue
		}
		name, _ := c.Token.Name(c.sql)
		c.Advance()
		if !l.readCopyOption(&c, name) {
			return reason.CopyOption.Because(strings.ToUpper(name))
		}
	}
	return nil
}

func (l *Load) readCopyOption(c *Cursor, name string) (known bool) {
	options, modern := &l.copy, c.Depth > 0 || c.Mark() == ')'
	switch name {
	case "binary", "csv":
		options.values["format"] = name
		return true
	case "force":
		if c.Accept("not") {
			known = c.Accept("null")
			options.forceNotNull = c.names()
		} else {
			known = c.Accept("null")
			options.forceNull = c.names()
		}
		return known
	case "force_not_null":
		options.forceNotNull = c.columnChoice()
		return options.forceNotNull != nil
	case "force_null":
		options.forceNull = c.columnChoice()
		return options.forceNull != nil
	case "header", "freeze":
		if !modern || c.isAny(",", ")") {
			options.values[name] = "true"
			return true
		}
	case "delimiters":
		name = "delimiter"
	case "format", "delimiter", "null", "quote", "escape", "encoding":
	case "on_error", "log_verbosity", "reject_limit":
		if l.Dialect.Major < 17 {
			return false
		}
	default:
		return false
	}

	c.Accept("as")
	value, ok := c.Token.Text(c.sql, l.Dialect.StandardStrings)
	if c.isName() {
		value, ok = c.Token.Name(c.sql)
	} else if c.Token.Kind == sqlscan.Number {
		value, ok = string(c.sql[c.Token.Start:c.Token.End]), c.Token.End-c.Token.Start == 1
	}
	c.Advance()
	options.values[name] = value
	switch name {
	case "freeze":
		return ok
	case "reject_limit":
		return true
	case "on_error": // from 19 it can store a NULL in place of a value
		return ok && slices.Contains([]string{"stop", "ignore"}, strings.ToLower(value))
	case "header": // from 19 it can be a number of lines
		return isFalse(value) || slices.Contains([]string{"1", "true", "on", "match"}, strings.ToLower(value))
	case "encoding":
		// Keys go back to the server as parameters, which it reads in the client's encoding.
		return ok && strings.EqualFold(strings.NewReplacer("-", "", "_", "").Replace(value), strings.ReplaceAll(l.Dialect.ClientEncoding, "_", ""))
	}
	return ok && IsASCII(value)
}

func (c *Cursor) columnChoice() []string {
	if c.Accept("*") {
		return []string{"*"}
	}
	if names := c.NameList(); !slices.Contains(names, "*") {
		return names
	}
	return nil
}

func isFalse(value string) bool {
	return value == "0" || strings.EqualFold(value, "false") || strings.EqualFold(value, "off")
}

// MatchesHeader reports a COPY with HEADER MATCH.
func (l *Load) MatchesHeader() bool { return strings.EqualFold(l.copy.values["header"], "match") }

// CopyPlan says where the keys are in a COPY's data.
type CopyPlan struct {
	Options copyscan.Options
	Fields  []int // the position of each column asked for, or -1
	// Freeze says that the server refuses the COPY while any cursor is open.
	Freeze bool
	// SkipsRows says that the server may leave out rows of the data. Its count then shows that.
	SkipsRows bool
	// UTF8 says that the data and the server both count characters that way.
	UTF8 bool
	// OtherFormat is neither text, csv nor binary.
	OtherFormat bool
}

// PlanCopy finds some columns of the target in the data.
func (l *Load) PlanCopy(facts *catalog.Facts, columns []string) *CopyPlan {
	listed := l.supplied
	if listed == nil {
		for _, column := range facts.Columns {
			if column.Relation == facts.Target.OID && !column.Generated {
				listed = append(listed, column.Name)
			}
		}
	}
	value := l.copy.value
	options := copyscan.Options{ServerMajor: l.Dialect.Major, Columns: len(listed), Header: !isFalse(value("header", "false"))}
	delimiter, null := "\t", `\N`
	switch value("format", "text") {
	case "csv":
		options.Format, delimiter, null = copyscan.CSV, ",", ""
	case "binary":
		options.Format = copyscan.Binary
	}
	delimiter, quote := value("delimiter", delimiter), value("quote", `"`)
	escape := value("escape", quote)
	if len(delimiter) == 1 && len(quote) == 1 && len(escape) == 1 {
		options.Delimiter, options.Quote, options.Escape, options.Null = delimiter[0], quote[0], escape[0], value("null", null)
	}
	for _, name := range listed {
		chosen := func(names []string) bool { return slices.Contains(names, name) || slices.Contains(names, "*") }
		options.ForceNotNull = append(options.ForceNotNull, chosen(l.copy.forceNotNull))
		options.ForceNull = append(options.ForceNull, chosen(l.copy.forceNull))
	}

	plan := &CopyPlan{Options: options, Freeze: !isFalse(value("freeze", "false"))}
	plan.SkipsRows = strings.EqualFold(value("on_error", "stop"), "ignore")
	plan.UTF8 = l.Dialect.ClientEncoding == "UTF8" && l.Dialect.ServerEncoding == "UTF8"
	plan.OtherFormat = !slices.Contains([]string{"text", "csv", "binary"}, value("format", "text"))
	for _, column := range columns {
		plan.Fields = append(plan.Fields, slices.Index(listed, column))
	}
	return plan
}

func (o *copyOptions) value(name, otherwise string) string {
	if given, ok := o.values[name]; ok {
		return given
	}
	return otherwise
}
