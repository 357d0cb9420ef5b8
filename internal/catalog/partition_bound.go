package catalog

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
)

// KeyFamily groups the partition key types whose values convert without change.
type KeyFamily uint8

// The families that can be routed.
const (
	OtherKey KeyFamily = iota
	IntegerKey
	DateKey
	TimestampKey
	TimestampTZKey
	UUIDKey
	TextKey
)

// KeyType describes a type as a partition key.
type KeyType struct {
	Family KeyFamily
	Width  int // in bytes, for the families held in Datum.Int
}

var keyTypes = map[uint32]KeyType{
	pgtype.Int2OID:        {IntegerKey, 2},
	pgtype.Int4OID:        {IntegerKey, 4},
	pgtype.Int8OID:        {IntegerKey, 8},
	pgtype.DateOID:        {DateKey, 4},
	pgtype.TimestampOID:   {TimestampKey, 8},
	pgtype.TimestamptzOID: {TimestampTZKey, 8},
	pgtype.UUIDOID:        {Family: UUIDKey},
	pgtype.TextOID:        {Family: TextKey},
	pgtype.VarcharOID:     {Family: TextKey},
}

// KeyTypeOf returns the KeyType of a type OID.
func KeyTypeOf(oid uint32) KeyType { return keyTypes[oid] }

// DatumKind orders a Datum among the values of its type.
type DatumKind int8

// The first three are the server's own numbers for range bounds.
const (
	DatumMin DatumKind = iota - 1
	DatumValue
	DatumMax
	DatumNull
)

// Datum is a value of a partition key.
type Datum struct {
	Kind  DatumKind
	Int   int64  // an integer; days or microseconds since 2000
	Bytes []byte // text or a uuid
}

// PartitionBound says which keys belong to a partition.
type PartitionBound struct {
	Default            bool
	Modulus, Remainder uint64
	List               []Datum
	Lower, Upper       []Datum
}

var errBound = errors.New("unexpected form of pg_class.relpartbound")

var nodePunctuation = strings.NewReplacer("{", " ", "}", " ", "(", " ", ")", " ")

// UnmarshalJSON reads a JSON string that holds a PARTITIONBOUNDSPEC node. Its
// constants are printed as raw bytes, so it splits safely at spaces.
func (b *PartitionBound) UnmarshalJSON(data []byte) error {
	var node string
	if err := json.Unmarshal(data, &node); err != nil {
		return err
	}
	var (
		words  = strings.Fields(nodePunctuation.Replace(node))
		datums = &b.List
		typ    uint64
		err    error
	)
	for i := 0; i+1 < len(words) && err == nil; i++ {
		switch next := words[i+1]; words[i] {
		case ":is_default":
			b.Default = next == "true"
		case ":modulus":
			b.Modulus, err = strconv.ParseUint(next, 10, 32)
		case ":remainder":
			b.Remainder, err = strconv.ParseUint(next, 10, 32)
		case ":lowerdatums":
			datums = &b.Lower
		case ":upperdatums":
			datums = &b.Upper
		case ":kind":
			switch next {
			case "-1":
				*datums = append(*datums, Datum{Kind: DatumMin})
			case "1":
				*datums = append(*datums, Datum{Kind: DatumMax})
			}
		case ":consttype":
			typ, err = strconv.ParseUint(next, 10, 32)
		case ":constvalue":
			var d Datum
			d, err = readBoundDatum(words[i+1:], KeyTypeOf(uint32(typ)))
			*datums = append(*datums, d)
		}
	}
	return err
}

// readBoundDatum reads "<>" or "LENGTH [ BYTE ... ]" as a little-endian server
// stores it. PartitionKey.Standard is false on any other.
func readBoundDatum(words []string, typ KeyType) (Datum, error) {
	if words[0] == "<>" {
		return Datum{Kind: DatumNull}, nil
	}
	end := slices.Index(words, "]")
	if end < 3 {
		return Datum{}, errBound
	}
	raw := make([]byte, end-2)
	for i, word := range words[2:end] {
		n, err := strconv.Atoi(word) // signed or not, as the server's char is
		if err != nil {
			return Datum{}, errBound
		}
		raw[i] = byte(n)
	}
	switch {
	case typ.Family == OtherKey:
		return Datum{}, nil
	case typ.Family == UUIDKey:
		return Datum{Bytes: raw}, nil
	case typ.Family == TextKey && raw[0]&1 == 1: // a one-byte header
		return Datum{Bytes: raw[1:]}, nil
	case typ.Family == TextKey && len(raw) >= 4:
		return Datum{Bytes: raw[4:]}, nil
	case typ.Family == TextKey || len(raw) < typ.Width:
		return Datum{}, errBound
	}
	var word [8]byte
	copy(word[8-typ.Width:], raw[:typ.Width])
	return Datum{Int: int64(binary.LittleEndian.Uint64(word[:])) >> (64 - 8*typ.Width)}, nil
}
