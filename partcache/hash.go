package partcache

import (
	"encoding/binary"
	"math/bits"

	"pgsluice/internal/catalog"
)

// Hash partitioning is part of Postgres's on-disk format, so these functions
// cannot change between majors. They are Bob Jenkins's lookup3 with a 64-bit
// seed and result, as a little-endian server computes it.

const partitionSeed = 0x7A5B22367996DCFD

// addToHash folds one column of a key into the hash of the columns before it.
func addToHash(hash uint64, d catalog.Datum, typ catalog.KeyType) uint64 {
	if d.Kind == catalog.DatumNull {
		return hash
	}
	var column uint64
	if typ.Width == 0 {
		column = hashBytes(d.Bytes)
	} else {
		column = hashInteger(d.Int)
	}
	return hash ^ (column + 0x49a0f4dd15e5a8e3 + hash<<54 + hash>>7)
}

// hashInteger serves every width: the fold leaves a 32-bit value as it is.
func hashInteger(n int64) uint64 {
	high := uint32(n >> 32)
	if n < 0 {
		high = ^high
	}
	s := newLookup3(4)
	s.a += uint32(n) ^ high
	return s.finish()
}

func hashBytes(key []byte) uint64 {
	s := newLookup3(len(key))
	for ; len(key) >= 12; key = key[12:] {
		s.a += binary.LittleEndian.Uint32(key)
		s.b += binary.LittleEndian.Uint32(key[4:])
		s.c += binary.LittleEndian.Uint32(key[8:])
		s.mix()
	}
	var tail [12]byte
	copy(tail[:], key)
	s.a += binary.LittleEndian.Uint32(tail[:])
	s.b += binary.LittleEndian.Uint32(tail[4:])
	s.c += binary.LittleEndian.Uint32(tail[8:]) << 8 // the lowest byte once held the length
	return s.finish()
}

type lookup3 struct{ a, b, c uint32 }

func newLookup3(length int) lookup3 {
	start := 0x9e3779b9 + uint32(length) + 3923095
	s := lookup3{start + partitionSeed>>32, start + partitionSeed&0xffffffff, start}
	s.mix()
	return s
}

func (s *lookup3) mix() {
	a, b, c := s.a, s.b, s.c
	for _, turn := range [...]int{4, 6, 8, 16, 19, 4} {
		a, b, c = b, c+b, (a-c)^bits.RotateLeft32(c, turn)
	}
	s.a, s.b, s.c = a, b, c
}

func (s *lookup3) finish() uint64 {
	a, b, c := s.a, s.b, s.c
	for _, turn := range [...]int{14, 11, 25, 16, 4, 14, 24} {
		a, b, c = b, (c^b)-bits.RotateLeft32(b, turn), a
	}
	// Seven turns leave the words one place on: lookup3's b and c are now a and b.
	return uint64(a)<<32 | uint64(b)
}
