package clients

import (
	"strings"
	"testing"
	"unicode/utf16"

	"pgsluice/e2e/harness"
)

const shop = `
	CREATE TABLE region (code text PRIMARY KEY);
	CREATE TABLE customer (id int PRIMARY KEY);
	CREATE TABLE holiday (day date PRIMARY KEY);
	CREATE TABLE sale (region text REFERENCES region, note text, day date REFERENCES holiday, customer int REFERENCES customer);
	INSERT INTO region VALUES ('north'), ('süd'), ('a,b');
	INSERT INTO customer VALUES (1), (2), (1000);
	INSERT INTO holiday VALUES ('2024-01-02'), ('2024-12-25')`

// Keys come first and last, where byte-order marks and line endings touch them.
const (
	header = "region,note,day,customer\n"
	sales  = "north,x,2024-01-02,1\nsüd,y,2024-12-25,2\n"
	bom    = "\ufeff"
)

func utf16LE(text string) string {
	var encoded []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		encoded = append(encoded, byte(unit), byte(unit>>8))
	}
	return string(encoded)
}

// These are files as spreadsheets, Windows and people save them. Each is also
// loaded with one more row, whose key is missing.
func TestUntidyFilesLoadOrFailAsInPostgres(t *testing.T) {
	const csv, withHeader, tsv = "FORMAT csv", "FORMAT csv, HEADER", "FORMAT text"
	same := func(file string) string { return file }
	swap := func(pairs ...string) func(string) string { return strings.NewReplacer(pairs...).Replace }
	prefix := func(text string) func(string) string { return func(file string) string { return text + file } }

	var cases []harness.Case
	for _, c := range []struct {
		name, options string
		save          func(file string) string
		errors        string
		readAsSent    bool // the proxy must batch it
	}{
		{"tidy", csv, same, "", true},
		{"CRLF", csv, swap("\n", "\r\n"), "", true},
		{"CR", csv, swap("\n", "\r"), "", false},
		{"tabs and CRLF", tsv, swap(",", "\t", "\n", "\r\n"), "", true},
		{"mixed line endings", csv, swap("1\n", "1\r\n"), "22P04", false},
		{"no final newline", csv, strings.TrimSpace, "", true},
		{"blank last line", csv, func(file string) string { return file + "\n" }, "22P04", false},
		{"Ctrl-Z at the end", csv, func(file string) string { return file + "\x1a" }, "22P04", false},
		{"row of empty cells", csv, prefix(",,,\n"), "", true},
		{"byte-order mark before the header", withHeader, prefix(bom + header), "", true},
		{"byte-order mark before a key", csv, prefix(bom), "23503", false},
		{"title above the header", withHeader, prefix("Sales,,,\n" + header), "22007", false},
		{"header with a line break", withHeader, prefix("region,\"a\nnote\",day,customer\n"), "", true},
		{"UTF-16", csv, utf16LE, "22021", false},
		{"Windows-1252, undeclared", csv, swap("ü", "\xfc"), "22021", false},
		{"Windows-1252, declared", csv + ", ENCODING 'WIN1252'", swap("ü", "\xfc"), "", false},
		{"decomposed accent", csv, swap("ü", "u\u0308"), "23503", false},
		{"semicolons, declared", csv + ", DELIMITER ';'", swap(",", ";"), "", true},
		{"semicolons, undeclared", csv, swap(",", ";"), "22P04", false},
		{"trailing delimiter", csv, swap("\n", ",\n"), "22P04", false},
		{"quotes", csv, swap("north", `"a,b"`, "x", "\"two\n\"\"lines\"\"\"", ",2\n", ",\"2\"\n"), "", true},
		{"quoted empty key", csv, swap("north", `""`), "23503", false},
		{"padded number", csv, swap(",2\n", ", 002 \n"), "", true},
		{"padded text", csv, swap("north", "north "), "23503", false},
		{"number with a decimal point", csv, swap(",2\n", ",2.0\n"), "22P02", false},
		{"number with a thousands separator", csv, swap(",2\n", ",\"1,000\"\n"), "22P02", false},
		{"NULL as a word, declared", csv + ", NULL 'N/A'", swap("north", "N/A"), "", true},
		{"NULL as a word, undeclared", csv, swap("north", "NULL"), "23503", false},
		{"month first", csv, swap("2024-01-02", "1/2/2024"), "", false},
		{"day first", csv, swap("2024-01-02", "02/01/2024"), "23503", false},
		{"date with a time", csv, swap("2024-01-02", "2024-01-02 00:00:00"), "", false},
		{"Windows path in a TSV", tsv, swap(",", "\t", "x", `C:\new\table`), "", true},
		{"backslash before a tab", tsv, swap("x,", "C:\\\t", ",", "\t"), "22007", false},
	} {
		load := func(file string) harness.Step {
			return harness.Copy("COPY sale FROM STDIN ("+c.options+")", harness.Chunks(c.save(file), 7)...)
		}
		good := harness.Case{Name: c.name, Setup: shop, Script: load(sales), Errors: c.errors}
		if c.readAsSent {
			good.Want = harness.Accelerated
		}
		cases = append(cases, good)
		if c.errors == "" {
			cases = append(cases, harness.Case{
				Name: c.name + ", missing key", Setup: shop, Script: load(sales + "north,z,2024-01-02,3\n"), Errors: "23503",
			})
		}
	}
	harness.CompareAll(t, cases)
}
