package catalog

import "slices"

// FirstUserOID is the lowest OID that initdb does not assign.
const FirstUserOID = 16384

// SystemSchemaOID is pg_catalog's.
const SystemSchemaOID = 11

// Lookup names what a load touches.
type Lookup struct {
	Major         int
	Schema, Table string   // of the target; Schema is "" if search_path decides
	Target        uint32   // if set, the target whatever it is now called
	Names         []string // every other identifier that could name a table or a type, sorted
	Tables        []string // those that stand where a table or its row type could
	Qualifiers    []string // those that could name a schema
	Calls         []string // those that could name a function
	Operators     []string // that the statement looks up by name
	Casts         bool     // it looks up casts, which COPY does not
	Events        int      // the bits of Trigger.Type that it fires
	Queries       bool     // the statement might read the target
	Types         []uint32 // user-defined types declared for its parameters
	Vouched       Vouched
}

// Facts is all that the catalogs say about a Lookup, read in one snapshot. It
// is shared between connections and never changed.
type Facts struct {
	// The rest holds while both fingerprints do. A lock on the target keeps
	// Guarded from changing in any way that matters, but not Changeable.
	Changeable, Guarded Fingerprint

	Target    *Relation `json:"-"` // nil if there is none
	Tree      []uint32  `json:"-"` // the target and its partitions
	Sources   []uint32  `json:"-"` // what the statement might read
	Ancestors []uint32  `json:"-"` // the tables that the target is a partition of

	Relations   []Relation
	Columns     []Column
	Indexes     []Index
	Inheritance []Inheritance
	Triggers    []Trigger
	ForeignKeys []ForeignKey
	Expressions []Expression
	Types       []Type
	Functions   []Function
	Hooks       []Hook
	Mentioned   []uint32 // the relations that a name in some function's body could mean
	NamedTypes  []uint32 // those that a name of the statement or of a body could mean
	Hidden      []string // a name of the statement that means more than one thing along the search_path
	Registries  []string // the tables in which extensions list what they manage
	Managed     []Managed
	Referrers

	HasUnvalidatedCheck bool // so an old row of the target may break it
	HasExclusion        bool
	HasClasses          bool // the database has a user-defined operator class
	Publishes           bool // some publication sends updates
	PublishesPartial    bool // one has a row filter or a column list on these tables

	keepsTypes bool // some function's variable may have a type that no name leads to any more

	relations map[uint32]*Relation
	types     map[uint32]*Type
	functions map[uint32]*Function
	Unseen    func() Unseen `json:"-"`
}

// Relation returns a relation by OID, or nil.
func (f *Facts) Relation(oid uint32) *Relation { return f.relations[oid] }

// Type returns a user-defined type by OID, or nil.
func (f *Facts) Type(oid uint32) *Type { return f.types[oid] }

// Function returns a function by OID, or nil.
func (f *Facts) Function(oid uint32) *Function { return f.functions[oid] }

// Column returns a column of a relation that is not one of the target's partitions, or nil.
func (f *Facts) Column(relation uint32, name string) *Column {
	for i := range f.Columns {
		if c := &f.Columns[i]; c.Relation == relation && c.Name == name {
			return c
		}
	}
	return nil
}

// Generated looks at the whole tree: before 16 a partition could generate a column that its parent did not.
func (f *Facts) Generated(column string) bool {
	return slices.ContainsFunc(f.Expressions, func(e Expression) bool { return e.Kind == "generated column" && e.Name == column })
}

// Rows is the number of catalog rows held, a measure of size.
func (f *Facts) Rows() int {
	return 1 + f.rows() + len(f.Relations) + len(f.Columns) + len(f.Indexes) + len(f.Inheritance) + len(f.Triggers) +
		len(f.ForeignKeys) + len(f.Expressions) + len(f.Types) + len(f.Functions) + len(f.Hooks) + f.wordsInBodies()
}

// Relation is a row of pg_class.
type Relation struct {
	OID, SchemaOID                uint32
	RowType, ArrayType            uint32
	Owner                         uint32
	Schema, Name                  string
	Kind                          string
	Heap                          bool
	RowSecurity                   bool
	HasRules                      bool
	MayHaveRules, MayHaveChildren bool // pg_class's hints, which the first rule or child sets
	IsPartition                   bool
	ReplicaIdentity               bool     // read only if the database has a publication
	Visible                       bool     // on the search_path
	Temporary                     bool     // in this session's temporary schema
	Named                         bool     // an identifier of the statement could mean it
	PartitionKey                  []string // "" stands for an expression
	Strategy                      string   // of partitioning: h, l or r
	// Partitions counts a referenced table's, on the first level and on the first two. No fingerprint covers them: they only tune lookups.
	Partitions, Subpartitions int
	// SchemaVersion changes with each rename of the schema.
	SchemaVersion string
}

// Partitioned reports whether the relation keeps its rows in partitions.
func (r *Relation) Partitioned() bool { return r.Kind == "p" }

// SQL returns the relation's qualified, quoted name.
func (r *Relation) SQL() string { return Identifier(r.Schema, r.Name) }

// Scope returns how to name the rows that a foreign key sees in the relation:
// its partitions' rows count, its inheritance children's do not.
func (r *Relation) Scope() string {
	if r.Partitioned() {
		return r.SQL()
	}
	return "ONLY " + r.SQL()
}

func (r *Relation) String() string { return r.Schema + "." + r.Name }

// Column is a live row of pg_attribute. Facts lists a relation's in order.
type Column struct {
	Relation       uint32
	Number         int
	Name           string
	Type           uint32
	Modifier       int32
	Generated      bool
	AlwaysIdentity bool
	Collation      uint32
	// Nondeterministic lists those of its own collation and its type's that can equate different strings.
	Nondeterministic []uint32
}

// Index is a valid index of the target or of a table that it references.
type Index struct {
	Relation uint32
	Columns  []string // "" stands for an expression
	// Unique says that it is unique at all times, over all rows, and in its columns' own order.
	Unique bool
}

// Inheritance is a row of pg_inherits.
type Inheritance struct {
	Parent, Child uint32
}

// Trigger is a row of pg_trigger on the target or a partition.
type Trigger struct {
	Relation   uint32
	Name       string
	Internal   string // the function, if Postgres made the trigger for a constraint
	Type       int
	Enabled    string
	Constraint uint32
	Function   uint32
	Deferrable bool   // read only for a DELETE
	Arguments  string // in hex, each ended by a zero byte
}

// The bits of Trigger.Type.
const (
	ForEachRow = 1 << iota
	Before
	OnInsert
	OnDelete
	OnUpdate
)

// ForeignKey is a constraint that has a trigger on the target or a partition.
type ForeignKey struct {
	OID                     uint32
	Name                    string
	Child, Parent           uint32
	Columns, ParentColumns  []string
	Operators, OwnOperators []Operator // parent = child, and child = child
	MatchFull               bool
	Validated               bool
	Deferrable, Deferred    bool
	Temporal                bool
}

// Operator is a row of pg_operator.
type Operator struct {
	SchemaOID    uint32
	Schema, Name string
	Left, Right  uint32
}

// SQL returns the operator in its qualified form.
func (o Operator) SQL() string { return "OPERATOR(" + Identifier(o.Schema) + "." + o.Name + ")" }

// Expression is a stored expression, reduced to what it refers to.
type Expression struct {
	Kind  string // default, generated column, check, index, partition key, statistics, view, trigger or domain
	Name  string
	Owner uint32 // a relation, or a domain
	Tree  string // dropped once read

	Calls     []uint32 `json:"-"` // functions called by name
	Supports  []uint32 `json:"-"` // functions behind operators
	Operators []uint32 `json:"-"`
	Relations []uint32 `json:"-"`
	Types     []uint32 `json:"-"`
	// ReadsSetting stands for calls of current_setting that are harmless, and so not in Calls.
	ReadsSetting bool `json:"-"`
}

// Type is a user-defined row of pg_type.
type Type struct {
	OID, SchemaOID uint32
	Schema, Name   string
	Kind           string
	Base           uint32 // of a domain
	Modifier       int32  // that a domain gives its base
	Relation       uint32 // of a composite
	Parts          []uint32
	Supports       []uint32 // a range's functions
	Extension      string
}
