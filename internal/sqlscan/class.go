package sqlscan

// class is a set of the roles that a byte can play.
type class uint8

const (
	space class = 1 << iota
	letter
	digit
	dollar
	single // punctuation that never joins the next byte
	operator
	nonSQLOperator // lets an operator end in + or -
)

var classes = func() (table [256]class) {
	for role, members := range map[class]string{
		space:          " \t\n\r\f",
		letter:         "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ",
		digit:          "0123456789",
		dollar:         "$",
		single:         "()[],;",
		operator:       "+-*/<>=~!@#^&|`?%",
		nonSQLOperator: "~!@#^&|`?%",
	} {
		for _, c := range []byte(members) {
			table[c] |= role
		}
	}
	for c := 0x80; c < len(table); c++ {
		table[c] = letter
	}
	return table
}()

// skip returns the first position from i on whose byte has none of the roles.
func skip(sql []byte, i int, roles class) int {
	for i < len(sql) && classes[sql[i]]&roles != 0 {
		i++
	}
	return i
}

// at returns sql[i], or past the end a zero byte, which has no role.
func at(sql []byte, i int) byte {
	if i < len(sql) {
		return sql[i]
	}
	return 0
}

func lower(c byte) byte {
	if c-'A' < 26 {
		return c + ('a' - 'A')
	}
	return c
}
