package telemetry

import (
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"
)

var codeSpan = regexp.MustCompile("`([^`]+)`")

// documented returns, for each table row under a heading of the manual, the
// code spans in its first columns.
func documented(t *testing.T, heading string, columns int) (rows [][]string) {
	t.Helper()
	manual, err := os.ReadFile("../../docs/tracing.md")
	if err != nil {
		t.Fatal(err)
	}
	_, section, _ := strings.Cut(string(manual), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n#")
	for line := range strings.Lines(section) {
		if strings.HasPrefix(line, "| `") || strings.HasPrefix(line, "| | `") {
			var names []string
			for _, match := range codeSpan.FindAllStringSubmatch(strings.Join(strings.Split(line, "|")[1:1+columns], ""), -1) {
				names = append(names, match[1])
			}
			rows = append(rows, names)
		}
	}
	return rows
}

func expectSameNames(t *testing.T, what string, manual, code []string) {
	t.Helper()
	slices.Sort(manual)
	slices.Sort(code)
	if !slices.Equal(manual, code) {
		t.Errorf("%s:\nthe manual has %q\nthe code has   %q", what, manual, code)
	}
}

func TestManualListsEveryJSONField(t *testing.T) {
	types := []reflect.Type{
		reflect.TypeFor[Summary](), reflect.TypeFor[Loads](), reflect.TypeFor[Statement](), reflect.TypeFor[Point](), reflect.TypeFor[Transactions](),
		reflect.TypeFor[Connection](), reflect.TypeFor[Account](),
	}
	manual, object := map[string][]string{}, ""
	for _, row := range documented(t, "Objects", 2) {
		if unicode.IsUpper(rune(row[0][0])) {
			object, row = row[0], row[1:]
		}
		manual[object] = append(manual[object], row...)
	}
	for i := 0; i < len(types); i++ {
		var fields []string
		for field := range types[i].Fields() {
			if name := field.Tag.Get("json"); name != "-" && field.IsExported() && !field.Anonymous {
				fields = append(fields, name)
			}
			if field.Anonymous {
				types = append(types, field.Type)
			} else if field.Type.Kind() == reflect.Slice && field.Type.Elem().Kind() == reflect.Struct {
				types = append(types, field.Type.Elem())
			}
		}
		expectSameNames(t, types[i].Name(), manual[types[i].Name()], fields)
	}
}

func TestManualListsEveryMetricAndLabel(t *testing.T) {
	t.Setenv("OTEL_TRACES_EXPORTER", "otlp")
	t.Setenv("OTEL_TRACES_SAMPLER", "always_off") // so nothing is sent anywhere
	r, _ := newRecorder(t, Config{})
	r.Refused("tls")
	l := r.Open(ConnInfo{}).StartLoad(Query{}, "copy", "t")
	l.Phase("insert", "")
	l.Finish(Verdict{})

	families, err := r.Metrics().Gather()
	if err != nil {
		t.Fatal(err)
	}
	var manual, code []string
	for _, f := range families {
		if name, ours := strings.CutPrefix(f.GetName(), "pgsluice_"); ours {
			for _, label := range f.GetMetric()[0].GetLabel() {
				name += " " + label.GetName()
			}
			code = append(code, name)
		}
	}
	withLabels := documented(t, "Metrics", 2)
	for i, names := range documented(t, "Metrics", 1) {
		for _, name := range names {
			manual = append(manual, strings.Join(append([]string{name}, withLabels[i][len(names):]...), " "))
		}
	}
	expectSameNames(t, "metrics", manual, code)
}
