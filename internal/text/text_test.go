package text

import "testing"

func TestDecodeReadsAFileHoweverItWasSaved(t *testing.T) {
	for _, saved := range []string{"é\nb\n", "\ufeffé\r\nb\r\n", "é\rb\r", "\xff\xfe\xe9\x00\r\x00\n\x00b\x00\n\x00"} {
		if got := Decode([]byte(saved)); got != "é\nb\n" {
			t.Errorf("%q gave %q", saved, got)
		}
	}
}
