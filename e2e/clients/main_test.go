package clients

import (
	"testing"

	"pgsluice/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
