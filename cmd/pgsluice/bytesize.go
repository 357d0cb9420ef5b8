package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// byteSize is a flag value such as 64MiB. As in PostgreSQL, MB means MiB.
type byteSize int64

var unitShifts = map[string]int{
	"": 0, "b": 0,
	"k": 10, "kb": 10, "kib": 10,
	"m": 20, "mb": 20, "mib": 20,
	"g": 30, "gb": 30, "gib": 30,
}

func (s *byteSize) UnmarshalText(text []byte) error {
	unit := strings.TrimLeft(string(text), "0123456789")
	n, err := strconv.ParseInt(strings.TrimSuffix(string(text), unit), 10, 64)
	shift, known := unitShifts[strings.ToLower(strings.TrimSpace(unit))]
	if err != nil || !known || n > math.MaxInt64>>shift {
		return fmt.Errorf("%q is not a size: want a whole number of bytes, KiB, MiB or GiB, such as 64MiB", text)
	}
	*s = byteSize(n << shift)
	return nil
}
