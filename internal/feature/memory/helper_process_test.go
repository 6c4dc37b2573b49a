package memory

import (
	"testing"

	"claw/internal/document"
)

func TestMain(m *testing.M) {
	document.ServeHelper()
	m.Run()
}
