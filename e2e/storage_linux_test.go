package e2e

import (
	"path/filepath"
	"strings"
	"testing"

	"claw/e2e/rig"
	"claw/internal/chat"
)

func TestOverlongOutputKeepsToAMembersStorage(t *testing.T) {
	inEachSandbox(t, "[limits]\nstorage_mb = 1\n", func(t *testing.T, g *rig.Gateway) {
		member := g.AddUser("Bob", chat.Member)
		bob := rig.Open(t, member.Client, nil)
		rig.Contains(t, bob.Ask(shellCall("seq 100000")), "All of it is in overflow/")
		putFile(t, filepath.Join(g.Workspace(), "..", member.ID, "big"), strings.Repeat("x", 700<<10))
		rig.Contains(t, bob.Ask(shellCall("seq 200000")), "It could not be saved", "its 1 MB")
	})
}
