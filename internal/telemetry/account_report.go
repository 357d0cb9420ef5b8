package telemetry

import (
	"cmp"
	"slices"
	"time"
)

// Account is what the clients have written, and what the proxy made of it.
type Account struct {
	Counts
	Tables []Table  `json:"tables"`
	Advice []Advice `json:"advice"`
}

// Counts adds up writes. Only RolledBack counts rows that are known to be gone.
type Counts struct {
	Inserted     int64   `json:"inserted"`
	Updated      int64   `json:"updated"`
	Deleted      int64   `json:"deleted"`
	Merged       int64   `json:"merged"`
	Accelerated  int64   `json:"accelerated"`
	Uncommitted  int64   `json:"uncommitted"`
	Unknown      int64   `json:"unknown"`
	RolledBack   int64   `json:"rolled_back"`
	Failed       int64   `json:"failed"`
	ChecksSpared int64   `json:"checks_spared"`
	ChecksLeft   int64   `json:"checks_left"`
	SavedMS      float64 `json:"estimated_saved_ms"`
	CouldSaveMS  float64 `json:"estimated_could_save_ms"`
}

// Table is one table's part of the Account.
type Table struct {
	Database string `json:"database"`
	Table    string `json:"table"`
	Counts
	KeysKnown bool     `json:"keys_known"`
	Reasons   []string `json:"reasons"`
	SQLState  string   `json:"sqlstate"`
	Error     string   `json:"error"`
}

// Advice is one cause that left a table's rows to Postgres.
type Advice struct {
	Database    string  `json:"database"`
	Table       string  `json:"table"`
	Reason      string  `json:"reason"`
	Detail      string  `json:"detail"`
	Fix         string  `json:"fix"`
	Rows        int64   `json:"rows"`
	CouldSaveMS float64 `json:"estimated_could_save_ms"`
}

// Rows is all that were written, and not rolled back.
func (c Counts) Rows() int64 { return c.Inserted + c.Updated + c.Deleted + c.Merged }

func (c *Counts) add(o Counts) {
	*c = Counts{
		c.Inserted + o.Inserted, c.Updated + o.Updated, c.Deleted + o.Deleted, c.Merged + o.Merged, c.Accelerated + o.Accelerated,
		c.Uncommitted + o.Uncommitted, c.Unknown + o.Unknown, c.RolledBack + o.RolledBack, c.Failed + o.Failed,
		c.ChecksSpared + o.ChecksSpared, c.ChecksLeft + o.ChecksLeft, c.SavedMS + o.SavedMS, c.CouldSaveMS + o.CouldSaveMS,
	}
}

// Join returns one Account for those of several proxies. Tables with lost work come first, then the largest.
func Join(accounts ...Account) Account {
	all := Account{Tables: []Table{}, Advice: []Advice{}}
	for _, a := range accounts {
		all.Tables, all.Advice = append(all.Tables, a.Tables...), append(all.Advice, a.Advice...)
	}
	for _, t := range all.Tables {
		all.add(t.Counts)
	}
	slices.SortFunc(all.Tables, func(a, b Table) int {
		return cmp.Or(cmp.Compare(min(b.RolledBack+b.Failed, 1), min(a.RolledBack+a.Failed, 1)), cmp.Compare(b.Rows(), a.Rows()),
			cmp.Compare(a.Table, b.Table), cmp.Compare(a.Database, b.Database))
	})
	slices.SortFunc(all.Advice, func(a, b Advice) int {
		return cmp.Or(cmp.Compare(b.CouldSaveMS, a.CouldSaveMS), cmp.Compare(b.Rows, a.Rows), cmp.Compare(a.Table, b.Table))
	})
	return all
}

// sheet adds up the lines and the declined loads of one table.
type sheet struct {
	Table
	keys       [len(verbNames)]rowKeys
	handedBack Advice
	// small is the rows that Postgres inserted, less those of declined loads.
	small     int64
	advice    []Advice
	deletesMS float64 // the most that one piece of advice on deletes could save
}

// Account returns the totals since the proxy started. It is empty without statement tracing.
func (r *Recorder) Account() Account {
	if r.config.NoStatementTracing {
		return Join()
	}
	declines, a := r.history.declined(), &r.account
	a.mu.RLock()
	defer a.mu.RUnlock()
	sheets := map[tableName]*sheet{}
	sheetOf := func(name tableName) *sheet {
		l := a.lines[name]
		if l != nil && l.means != nil && !l.ambiguous {
			l, name = l.means, l.means.tableName
		}
		if sheets[name] == nil {
			sheets[name] = &sheet{Table: Table{Database: name.database, Table: name.table, Reasons: []string{}}}
			if l != nil {
				sheets[name].keys = l.keys
			}
		}
		return sheets[name]
	}
	for name, l := range a.lines {
		sheetOf(name).addLine(l)
	}
	for _, d := range declines {
		sheetOf(tableName{d.Database, d.Table}).addDecline(&d)
	}
	var all Account
	for _, s := range sheets {
		s.close(&r.config)
		if all.Advice = append(all.Advice, s.advice...); s.Rows()+s.RolledBack+s.Failed > 0 {
			all.Tables = append(all.Tables, s.Table)
		} else {
			all.add(s.Counts)
		}
	}
	joined := Join(all)
	joined.add(all.Counts) // a cascade spares checks in tables that lose no row
	return joined
}

func (s *sheet) addLine(l *line) {
	for v, rows := range []*int64{&s.Inserted, &s.Updated, &s.Deleted, &s.Merged} {
		for f, fate := range countedFates {
			a := l.counts[v][f].read()
			switch fate {
			case FateRolledBack:
				s.RolledBack += a[allRows]
				continue
			case FateUncommitted:
				s.Uncommitted += a[allRows]
			case FateUnknown:
				s.Unknown += a[allRows]
			}
			*rows += a[allRows]
			s.add(Counts{Accelerated: a[acceleratedRows], ChecksSpared: a[sparedChecks], ChecksLeft: a[handedBackChecks], SavedMS: milliseconds(time.Duration(a[savedTime]))})
			s.handedBack.Rows += a[handedBackRows]
			s.handedBack.CouldSaveMS += s.couldSaveMS(verb(v), a[handedBackChecks])
			if native := a[allRows] - a[acceleratedRows] - a[handedBackRows]; verb(v) == inserted {
				s.small += native
				s.ChecksLeft += s.checks(inserted, native)
			}
		}
	}
	s.Failed += l.failed.Load()
	if cause := l.cause.Load(); cause != nil {
		s.SQLState, s.Error = describeCause(*cause)
	}
}

func (s *sheet) checks(v verb, rows int64) int64 { return rows * s.keys[v].count }

func (s *sheet) couldSaveMS(v verb, checks int64) float64 {
	return milliseconds(time.Duration(checks) * s.keys[v].savedPerCheck)
}

func (s *sheet) addDecline(d *Decline) {
	v, rows := verbOf(d.Kind), d.Rows-d.RowsNotStored
	if v == inserted && d.gain == GainWithOthers {
		return // close speaks for all such rows
	}
	kept := float64(rows) / float64(max(d.Rows, 1))
	if s.ChecksLeft += int64(kept * float64(d.cascade.Checks)); v == inserted {
		s.small -= rows
	} else if d.gain != NoGain {
		s.ChecksLeft += s.checks(v, rows)
	}
	var couldSaveMS float64
	switch d.gain {
	case NoGain:
		s.Reasons = append(s.Reasons, d.Reason)
		return
	case GainOfChecks, GainWithOthers:
		couldSaveMS = min(s.couldSaveMS(v, s.checks(v, rows))+kept*milliseconds(d.cascade.CouldSave), d.TotalMS)
	case GainOfAll:
		couldSaveMS = d.TotalMS - d.LockWaitMS
	}
	if d.Rows > 0 || d.TotalMS >= 1000 || d.Failed > 0 || d.Kind == "upsert" { // not for an empty table in a dump
		s.advise(Verdict{Reason: d.Reason, Detail: d.Detail, Fix: d.Fix}, rows, couldSaveMS)
		if v == deleted { // one statement may have two verdicts, whose fixes save the same time
			s.CouldSaveMS -= min(s.deletesMS, couldSaveMS)
			s.deletesMS = max(s.deletesMS, couldSaveMS)
		}
	}
}

func (s *sheet) advise(v Verdict, rows int64, couldSaveMS float64) {
	a := Advice{Database: s.Database, Table: s.Table.Table, Reason: v.Reason, Detail: v.Detail, Fix: v.Fix, Rows: rows, CouldSaveMS: couldSaveMS}
	s.advice, s.Reasons, s.CouldSaveMS = append(s.advice, a), append(s.Reasons, a.Reason), s.CouldSaveMS+a.CouldSaveMS
}

func (s *sheet) close(c *Config) {
	s.KeysKnown = s.keys[inserted].known && s.Deleted == 0 || s.Rows() == s.Accelerated || s.ChecksLeft > 0
	if checks := s.checks(inserted, s.small); checks >= manyRows {
		s.advise(c.SmallStatements, s.small, s.couldSaveMS(inserted, checks))
	}
	if s.handedBack.Rows > 0 {
		s.advise(c.HandedBack, s.handedBack.Rows, s.handedBack.CouldSaveMS)
	}
	slices.Sort(s.Reasons)
	s.Reasons = slices.Compact(s.Reasons)
}
