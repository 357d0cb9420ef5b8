package driver

import (
	"encoding/binary"

	"pgsluice/internal/wire"
)

// Array returns a binary array of count length-prefixed elements. The server finds their NULLs without the flag.
func Array(elementOID uint32, count int, elements []byte) []byte {
	const dimensions, hasNulls, lowerBound = 1, 0, 1
	array := make([]byte, 0, 20+len(elements))
	for _, word := range []uint32{dimensions, hasNulls, elementOID, uint32(count), lowerBound} {
		array = binary.BigEndian.AppendUint32(array, word)
	}
	return append(array, elements...)
}

// Arguments returns binary values as a Statement's Arguments.
func Arguments(values ...[]byte) []byte {
	allBinary := []byte{0, 1, 0, 1}
	arguments := binary.BigEndian.AppendUint16(allBinary, uint16(len(values)))
	for _, value := range values {
		arguments = wire.AppendValue(arguments, value)
	}
	return arguments
}
