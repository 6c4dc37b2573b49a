package app

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"claw/internal/access"
	"claw/internal/chat"
	"claw/internal/config"
)

func TestTheManualListsEveryPermissionWithItsRank(t *testing.T) {
	manual, err := os.ReadFile("../../docs/pairing.md")
	if err != nil {
		t.Fatal(err)
	}
	listed := map[string]chat.Rank{}
	for line := range strings.Lines(string(manual)) {
		// A row is: what, permissions, and a cell for each rank from stranger to owner.
		if cells := strings.Split(line, "|"); len(cells) == 8 && strings.HasPrefix(line, "|") {
			least := slices.IndexFunc(cells[3:], func(cell string) bool { return cell != " " })
			for _, name := range regexp.MustCompile(`\w+:\w+`).FindAllString(cells[2], -1) {
				listed[name] = chat.Stranger + chat.Rank(least)
			}
		}
	}

	cfg, err := config.Load(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	cfg.Server.Listen = "127.0.0.1:0"
	a, err := Open(t.Context(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	if got, want := slices.Sorted(maps.Keys(listed)), a.Actions.Permissions(); !slices.Equal(got, want) {
		t.Errorf("docs/pairing.md lists\n%s\nbut the permissions are\n%s", got, want)
	}
	for _, action := range slices.Concat(a.Actions.Commands(chat.Owner), a.Actions.Tools(chat.Owner)) {
		for _, p := range append([]access.Permission{action.Permission}, action.Further...) {
			if listed[p.Name] != p.Rank {
				t.Errorf("docs/pairing.md gives %s from the rank %s on, not %s", p.Name, listed[p.Name], p.Rank)
			}
		}
	}
}
