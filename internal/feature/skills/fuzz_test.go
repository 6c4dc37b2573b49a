package skills

import (
	"reflect"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzManifest(f *testing.F) {
	f.Add("---\nname: a\ndescription: Use: it\nmetadata: {openclaw: {os: [linux], requires: {bins: [jq],},},}\n---\nBody")
	f.Fuzz(func(t *testing.T, file string) {
		m, err := parse([]byte(file), "folder")
		if err != nil {
			return
		}
		if m.name == "" || m.description == "" || strings.ContainsAny(m.name+m.description, "\n\x1b") {
			t.Fatalf("got %+v", m)
		}
		if !utf8.ValidString(file) || strings.ContainsAny(file, "\r\ufeff") {
			return
		}
		if windows, err := parse([]byte("\ufeff"+strings.ReplaceAll(file, "\n", "\r\n")), "folder"); err != nil || !reflect.DeepEqual(windows, m) {
			t.Fatalf("saved on Windows it gives %+v, %v; else %+v", windows, err, m)
		}
	})
}
