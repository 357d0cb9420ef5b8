package rewrite

import "testing"

func TestTableFilter(t *testing.T) {
	filter, err := NewTableFilter([]string{"sales.*", "event?"}, []string{"*_audit"})
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[[2]string]bool{
		{"sales", "orders"}: true, {"sales", "a/b"}: true, {"public", "events"}: true,
		{"public", "orders"}: false, {"sales", "orders_audit"}: false,
	} {
		if got := filter.Allows(name[0], name[1]); got != want {
			t.Errorf("%s: got %v", name, got)
		}
	}
	if _, err := NewTableFilter(nil, []string{"a["}); err == nil {
		t.Error("a malformed pattern was accepted")
	}
}
