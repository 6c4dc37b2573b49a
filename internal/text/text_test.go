package text

import "testing"

func TestDecodeReadsAFileHoweverItWasSaved(t *testing.T) {
	for _, saved := range []string{"é\nb\n", "\ufeffé\r\nb\r\n", "é\rb\r", "\xff\xfe\xe9\x00\r\x00\n\x00b\x00\n\x00"} {
		if got := Decode([]byte(saved)); got != "é\nb\n" {
			t.Errorf("%q gave %q", saved, got)
		}
	}
}

func TestDecodeGivesUTF8WithOrWithoutAMark(t *testing.T) {
	for _, saved := range []string{"caf\xe9", "\ufeffcaf\xe9"} {
		if got := Decode([]byte(saved)); got != "caf\uFFFD" {
			t.Errorf("%q gave %q", saved, got)
		}
	}
}
