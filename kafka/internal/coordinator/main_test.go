package coordinator

import (
	"testing"

	"weir/internal/storetest"
)

func TestMain(m *testing.M) { storetest.Main(m) }
