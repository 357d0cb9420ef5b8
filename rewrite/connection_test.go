package rewrite

import (
	"os"
	"strings"
	"testing"
)

func TestTheManualShowsTheSwitchFunction(t *testing.T) {
	page, err := os.ReadFile("../docs/privileges.md")
	if err != nil || !strings.Contains(string(page), SwitchSQL) {
		t.Errorf("docs/privileges.md lacks SwitchSQL (%v)", err)
	}
}

func TestAnyMajorOutsideTheRangeIsDeclined(t *testing.T) {
	for major, admitted := range map[int]bool{0: false, 11: false, 12: true, 18: true, 19: true, 20: false} {
		if got := AdmitVersion(major) == nil; got != admitted {
			t.Errorf("major %d: admitted is %v", major, got)
		}
	}
}
