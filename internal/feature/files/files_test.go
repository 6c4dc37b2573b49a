package files

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"claw/e2e/rig"
	"claw/internal/action"
	"claw/internal/config"
	"claw/internal/proptest"
	"claw/internal/workspace"
)

func newTools(t *testing.T) tools {
	cfg, err := config.Load(t.TempDir())
	rig.Must(t, err)
	return tools{spaces: workspace.New(cfg)}
}

func TestReadingOnGivesTheWholeFileInValidPieces(t *testing.T) {
	proptest.Check(t, func(t *rapid.T) {
		whole := "start"
		for _, letters := range rapid.SliceOfN(rapid.IntRange(0, 9000), 0, 8).Draw(t, "lines") {
			whole += strings.Repeat("日", letters) + "\n"
		}
		got, limit := "", rapid.IntRange(1, 9).Draw(t, "limit")
		for offset, more := 1, true; more; {
			piece, err := lines(strings.NewReader(whole), offset, limit)
			if err != nil {
				t.Fatal(err)
			}
			var next string
			piece, next, more = strings.Cut(piece, "\n[More follows: read on with offset=")
			_, _ = fmt.Sscanf(next, "%d", &offset)
			got += strings.ToValidUTF8(piece, "?")
		}
		if got != whole {
			t.Fatalf("got %d bytes of %d", len(got), len(whole))
		}
	})
}

func TestEditChangesOnlyWhatItIsTold(t *testing.T) {
	files, call := newTools(t), &action.Call{Space: "me"}
	for _, c := range []struct{ before, old, new, after, problem string }{
		{"a\nb\n", "b", "c", "a\nc\n", ""},
		{"\ufeffa\r\nb\r\n", "a\nb", "a\nx\nb", "\ufeffa\r\nx\r\nb\r\n", ""},
		{"a a", "a", "b", "a a", "occurs 2 times"},
		{"aaa", "aa", "b", "aaa", "occurs 2 times"},
		{"caf\xe9", "café", "b", "caf\xe9", "not in UTF-8"},
		{"a", "z", "b", "a", "does not contain"},
		{"a", "", "b", "a", "old is empty"},
	} {
		_, err := files.write(t.Context(), call, writeArgs{"dir/f", c.before})
		rig.Must(t, err)
		_, err = files.edit(t.Context(), call, editArgs{"dir/f", c.old, c.new})
		if after, _ := files.spaces.Read("me", "dir/f", 100); string(after) != c.after || !strings.Contains(fmt.Sprint(err), c.problem) {
			t.Errorf("%+v: got %q, %v", c, after, err)
		}
	}
}

func TestReadTellsKindsOfFileApart(t *testing.T) {
	files, call := newTools(t), &action.Call{Space: "me"}
	for content, want := range map[string]string{
		"": "(empty file)", "\xff\xfeh\x00i\x00": "hi", "\x1b[1mbold": "bold", "BMW,1": "BMW,1", "caf\xe9;3 \x80": "café;3 €",
		"PK\x03\x04\x00": "is not text", "GIF89a\x00": "image/gif",
	} {
		rig.Must(t, files.spaces.Write("me", "f", strings.NewReader(content)))
		got, err := files.read(t.Context(), call, readArgs{Path: "f"})
		rig.Contains(t, fmt.Sprint(got, err), want)
	}
}

func TestPathsMeanWhatTheyDoInTheShell(t *testing.T) {
	files, call := newTools(t), &action.Call{Space: "me"}
	_, err := files.write(t.Context(), call, writeArgs{"~/dir/real", "old"})
	rig.Must(t, err)
	rig.Must(t, os.Symlink("dir/real", files.spaces.Dir("me")+"/link"))
	_, err = files.edit(t.Context(), call, editArgs{"link", "old", "new"})
	rig.Must(t, err)
	rig.Contains(t, fmt.Sprint(files.read(t.Context(), call, readArgs{Path: "dir/real"})), "new")
	rig.Contains(t, fmt.Sprint(files.write(t.Context(), call, writeArgs{"dir", ""})), "dir: it is a folder")
}
