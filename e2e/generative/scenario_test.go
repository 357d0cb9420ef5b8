package generative

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"pgregory.net/rapid"

	"pgsluice/e2e/harness"
	"pgsluice/rewrite"
)

// step is one exchange, which ends with the connection ready.
type step struct {
	text     string // for people
	run      harness.Step
	load     bool
	pipeline bool // its statements may share one check
	ddl      bool
	anyOrder bool // its rows come in no defined order
	// severalFaults says that its transaction may have more than one faulty row, of which an error may name any.
	severalFaults bool
	// eitherEnd says that a parent may have been deleted, so a missing key can be reported for it or for the child.
	eitherEnd bool
	// mayBeRefused says that it rolls back to a savepoint and commits, and cannot be cut.
	mayBeRefused bool
	episode      int
	shapes       []string // of a load, for the report
}

// scenario is everything that one case does, drawn before any of it runs.
type scenario struct {
	schema
	user      string // "" for the superuser
	minRows   floor
	steps     []step
	keysLapse bool // the script itself turns a key off, so orphans are no fault
}

func (s *scenario) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s;\nas user %q, with %s:\n", strings.Join(s.setup, ";\n"), s.user, s.minRows)
	for i, step := range s.steps {
		fmt.Fprintf(&b, "step %d: %s\n", i, step.text)
	}
	return strings.Replace(b.String(), supportObjects, "-- supportObjects", 1)
}

// generator draws a scenario.
type generator struct {
	scenario
	t             *rapid.T
	lastID        int
	sent          map[int]row       // the latest good row of each id
	prepared      map[string]string // statement names by SQL
	lastStatement int
	concurrent    bool     // the schema is for schedules
	onlyKeptKeys  bool     // every key is deferrable, and every episode is drawKeptKeys
	mayDefer      bool     // some keys may be deferrable
	triggersSpoil bool     // a trigger may make any row faulty
	undo          string   // reverses the latest hazard
	undoAll       []string // reverses a schedule's DDL

	padding padding

	inTransaction bool
	childrenFirst bool // rows refer to late parents, and have no other flaw
	literalsOnly  bool // statements have no parameters
	plainKeys     bool // keys are null, or such that the proxy can read them

	episode       int
	suspects      int  // how many of the episode's rows may be faulty
	parentsGo     bool // the episode deletes rows that others may refer to
	episodeShapes []string
	loadShapes    []string // of the load that is being drawn
	afterwards    []step   // undo what the episode did that would make most later loads fail
}

// floor is a value of --min-rows.
type floor int

const (
	defaultFlags floor = 0
	everyLoad    floor = 1
	fewRows      floor = 3  // loads are weighed, explained and held as by default, and then tried
	onlyRuns     floor = 32 // no single batch reaches it
)

var floors = []floor{everyLoad, fewRows, onlyRuns, defaultFlags}

func (f floor) flags() []string {
	if f == defaultFlags {
		return []string{}
	}
	return []string{"--min-rows", strconv.Itoa(int(f))}
}

func (f floor) String() string { return cmp.Or(strings.Join(f.flags(), " "), "default flags") }

func newGenerator(t *rapid.T) *generator {
	return &generator{t: t, scenario: scenario{minRows: everyLoad}, sent: map[int]row{}, prepared: map[string]string{}}
}

// Roles, and what each may do to the tables.
var grants = map[string]string{
	"loader":    "GRANT ALL ON ALL TABLES IN SCHEMA public TO loader",
	"appender":  "GRANT ALL ON ALL TABLES IN SCHEMA public TO appender; REVOKE UPDATE ON c FROM appender",
	"inserter":  "GRANT INSERT ON ALL TABLES IN SCHEMA public TO inserter",
	"no_switch": "GRANT ALL ON ALL TABLES IN SCHEMA public TO no_switch",
}

const mostEpisodes = 30

func scenarios(onlyKeptKeys bool) *rapid.Generator[*scenario] {
	return rapid.Custom(func(t *rapid.T) *scenario {
		g := newGenerator(t)
		g.onlyKeptKeys = onlyKeptKeys
		return g.drawScenario()
	})
}

func (g *generator) drawScenario() *scenario {
	g.drawSchema()
	g.minRows = pick(g, "floor", everyLoad, everyLoad, everyLoad, everyLoad, everyLoad, fewRows, fewRows, fewRows, onlyRuns, defaultFlags, defaultFlags)
	if g.onlyKeptKeys && g.minRows == onlyRuns {
		g.minRows = everyLoad
	}
	if g.shapes = append(g.shapes, g.minRows.String()); g.minRows == defaultFlags && g.selfReference {
		g.declare("CREATE INDEX ON c (up)") // or deleting padded rows is quadratic
	}
	if g.chance("ordinary user", 4) {
		g.user = pick(g, "user", "appender", "appender", "loader", "loader", "inserter", "no_switch")
		g.declare("%s; GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO %s", grants[g.user], g.user)
		if g.user != "no_switch" && !g.chance("no switch function", 3) {
			g.declare("%s GRANT USAGE ON SCHEMA pgsluice TO %s; GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA pgsluice TO %[2]s",
				rewrite.SwitchSQL, g.user)
		}
	}
	episodes := mostEpisodes
	switch g.minRows {
	case onlyRuns:
		episodes /= 10 // they are all long
	case defaultFlags:
		episodes /= 3
	}
	g.repeat(episodes, func() {
		g.drawPadding()
		g.drawEpisode()
		g.add(g.afterwards...)
		if g.undo != "" && !g.chance("keep the change", 8) {
			g.add(aside(g.undo))
			g.triggersSpoil = g.triggersSpoil && g.undo != dropAlwaysTrigger
		}
		g.endEpisode()
	})
	return &g.scenario
}

// repeat draws many episodes, since making the schema is most of a case's cost. Each is one draw,
// which lets rapid shrink by leaving it out.
func (g *generator) repeat(most int, draw func()) {
	outer := g.t
	episode := rapid.Custom(func(t *rapid.T) bool {
		g.t = t
		if g.between("another episode", 0, 15) == 0 {
			return false
		}
		draw()
		return true
	})
	for range most {
		if !episode.Draw(outer, "episode") {
			break
		}
	}
}

func (g *generator) endEpisode() {
	g.episode, g.parentsGo = g.episode+1, false
	g.suspects, g.undo, g.episodeShapes, g.afterwards = 0, "", nil, nil
}

// mark gives a shape to the rest of the episode's loads, and markLoad to the next alone.
func (g *generator) mark(shape string)     { g.episodeShapes = append(g.episodeShapes, shape) }
func (g *generator) markLoad(shape string) { g.loadShapes = append(g.loadShapes, shape) }

// markEarlierLoads gives a shape to the loads that the episode has had.
func (g *generator) markEarlierLoads(shape string) {
	for i, s := range g.steps {
		if s.load && s.episode == g.episode {
			g.steps[i].shapes = append(s.shapes, shape)
		}
	}
}

func (g *generator) suspectSeveral() { g.suspects += 2 }

// GoString keeps rapid's report of the drawn value readable.
func (s *scenario) GoString() string { return "\n" + s.String() }

// drawEpisode starts and ends outside a transaction.
func (g *generator) drawEpisode() {
	if g.onlyKeptKeys {
		g.drawKeptKeys()
		return
	}
	if g.minRows == onlyRuns {
		g.drawBatches()
		return
	}
	kinds := []string{"load", "load", "load", "load", "transaction", "transaction", "children first", "children first",
		"batches", "batches", "implicit", "script", "late error", "late error", "freeze", "ddl", "code", "session"}
	if g.deferrable() {
		kinds = append(kinds, slices.Repeat([]string{"kept keys"}, 10)...)
	}
	switch pick(g, "episode", kinds...) {
	case "kept keys":
		g.drawKeptKeys()
	case "late error":
		g.drawLateError()
	case "load":
		g.add(g.drawLoad())
	case "transaction":
		g.drawTransaction()
	case "children first":
		g.drawChildrenFirst()
	case "batches":
		g.drawBatches()
	case "implicit":
		g.drawImplicitTransaction()
	case "script":
		g.drawMixedScript()
	case "freeze":
		g.drawFreeze()
	case "ddl":
		g.add(aside(g.drawDDL()))
		g.add(g.drawLoad())
	case "code":
		g.add(aside(g.adopt(g.drawReachHazard())))
		for range 2 {
			g.add(g.drawLoad())
		}
	case "session":
		sql := pick(g, "session", g.drawBystander(), "DEALLOCATE ALL", "DISCARD ALL", "SET enable_seqscan = off",
			"SET plan_cache_mode = force_generic_plan", "SET statement_timeout = '1h'", "SET DateStyle = 'German'",
			"SET extra_float_digits = -15", "SET standard_conforming_strings = off")
		g.add(query(sql))
		if strings.HasSuffix(sql, " ALL") {
			clear(g.prepared)
		}
	}
}

func aside(sql string) step {
	return step{text: "on another connection: " + sql, run: func(r *harness.Run) { r.Aside().Query(sql) }}
}

func (g *generator) drawLoad() step {
	var s step
	kinds := []string{"insert", "copy", "insert", "copy", "pipeline", "update", "script", "pipeline", "merge", "with", "same keys", "constants"}
	if g.padding.left > 0 {
		kinds = []string{"insert", "copy", "insert", "copy", "pipeline", "with", "constants"}
	}
	switch pick(g, "load", kinds...) {
	case "constants":
		return g.send("simple", g.drawConstants())
	case "insert":
		return g.drawProtocol(g.drawInsert())
	case "copy":
		return g.drawCopy(false)
	case "pipeline":
		return g.drawPipeline()
	case "script":
		return g.drawScript()
	case "with":
		return g.drawProtocol(g.drawWith())
	case "update":
		s = g.drawProtocol(g.drawUpdate())
	case "merge":
		s = g.drawProtocol(g.drawMerge())
	case "same keys":
		s = g.drawProtocol(g.drawRewrite())
	}
	s.anyOrder = true
	return s
}

// shownText is how much of each end of a padded step a report shows.
const shownText = 2000

func (g *generator) add(steps ...step) {
	for _, s := range steps {
		s.episode, s.severalFaults = g.episode, g.suspects > 1 || g.triggersSpoil
		g.parentsGo = g.parentsGo || strings.Contains(s.text, "DELETE")
		if s.eitherEnd = g.parentsGo; len(s.text) > 2*shownText {
			s.text = s.text[:shownText] + " … " + s.text[len(s.text)-shownText:]
		}
		if s.load {
			s.shapes, g.loadShapes = slices.Concat(g.episodeShapes, g.loadShapes), nil
		}
		g.steps = append(g.steps, s)
	}
	if harness.Pooled() {
		// A pooler disconnects at a name whose Parse failed. It still caches the statements by their text.
		clear(g.prepared)
	}
}

// between is uniform, where rapid's own ranges favour their ends. It shrinks towards low.
func (g *generator) between(label string, low, high int) int {
	const bits = 6
	n := 0
	for range bits {
		if n *= 2; rapid.Bool().Draw(g.t, label) {
			n++
		}
	}
	return low + n*(high-low+1)>>bits
}

// chance is true one time in n, and shrinks towards false.
func (g *generator) chance(label string, n int) bool { return g.between(label, 1, n) == n }

// pick shrinks towards the first choice.
func pick[T any](g *generator, label string, choices ...T) T {
	return choices[g.between(label, 0, len(choices)-1)]
}

func shuffled[T any](g *generator, label string, items []T) []T {
	return rapid.Permutation(slices.Clone(items)).Draw(g.t, label)
}
