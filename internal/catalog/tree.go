package catalog

import (
	"encoding/binary"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"pgsluice/internal/sqlcode"
)

// A name inside a stored tree has its spaces escaped, so it cannot pose as a field.
var treeReference = regexp.MustCompile(`:(\w+) (\d+|\(o[ \d]+\))`)

// readTree collects the references in a stored node tree. pg_depend would miss the built-in ones.
func (e *Expression) readTree() {
	tree := withoutHarmlessSettings(e.Tree)
	e.ReadsSetting = len(tree) < len(e.Tree)
	for _, match := range treeReference.FindAllStringSubmatch(tree, -1) {
		var list *[]uint32
		switch field := strings.ToLower(match[1]); {
		case field == "funcid" || field == "aggfnoid" || field == "winfnoid" || field == "tsmhandler":
			list = &e.Calls
		case strings.HasSuffix(field, "funcid") || strings.HasSuffix(field, "rangefunc"):
			list = &e.Supports
		case field == "opno" || field == "opnos" || field == "eqop" || field == "sortop":
			list = &e.Operators
		case field == "relid":
			list = &e.Relations
		case strings.Contains(field, "typ") && !strings.Contains(field, "typmod"):
			list = &e.Types
		default:
			continue
		}
		for _, number := range strings.Fields(strings.Trim(match[2], "(o)")) {
			if oid, err := strconv.ParseUint(number, 10, 32); err == nil && oid != 0 && !slices.Contains(*list, uint32(oid)) {
				*list = append(*list, uint32(oid))
			}
		}
	}
	e.Tree = ""
}

// constantSetting matches a call of either current_setting, up to the bytes of a first argument that is a constant.
var constantSetting = regexp.MustCompile(`\{FUNCEXPR :funcid (?:2077|3294) [^{}]*:args \(\{CONST :consttype 25 [^{}]*:constvalue \d+ \[([ \d-]+)\]\}`)

func withoutHarmlessSettings(tree string) string {
	return constantSetting.ReplaceAllStringFunc(tree, func(call string) string {
		var datum []byte
		for _, number := range strings.Fields(constantSetting.FindStringSubmatch(call)[1]) {
			n, _ := strconv.Atoi(number)
			datum = append(datum, byte(n))
		}
		// A text starts with its length, in a form that depends on the server's byte order.
		size := uint32(len(datum))
		if size > 4 && (binary.LittleEndian.Uint32(datum) == size<<2 || binary.BigEndian.Uint32(datum) == size) &&
			sqlcode.HarmlessSetting(string(datum[4:])) {
			return ""
		}
		return call
	})
}

var (
	otherCommand = regexp.MustCompile(`:commandType [^1]`)
	systemColumn = regexp.MustCompile(`:varattno -`)
)

// refuseAtomic says why a body that the server keeps as a tree is not admitted, or returns "".
func refuseAtomic(tree string) string {
	switch {
	case otherCommand.MatchString(tree):
		return "modifies data"
	case systemColumn.MatchString(tree):
		return "reads a system column"
	}
	return ""
}
