package app

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

func goList(t *testing.T, args ...string) []string {
	out, err := exec.Command("go", append([]string{"list"}, args...)...).Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list: %v", err)
	}
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

// part is "channel/tcp" for a package below that folder, "agent" for one below internal/agent, and "" for one from outside.
func part(pkg string) string {
	path, ours := strings.CutPrefix(pkg, "claw/internal/")
	if !ours {
		return ""
	}
	names := strings.Split(path, "/")
	if names[0] == "channel" || names[0] == "feature" {
		return names[0] + "/" + names[1]
	}
	return names[0]
}

func TestImportsPointTowardChat(t *testing.T) {
	// Each of the core may import only those before it.
	core := []string{"chat", "clock", "text", "disk", "config", "store", "access", "workspace", "action", "model", "meter", "gateway", "agent", "api"}
	pluggable := func(name string) bool { return strings.Contains(name, "/") }
	for _, line := range goList(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "claw/internal/...") {
		packages := strings.Fields(line)
		from := part(packages[0])
		for _, imported := range packages[1:] {
			to, why := part(imported), ""
			switch {
			case to == "" || to == from:
			case to == "app" && from != "cli" || to == "cli":
				why = "only the command line starts the whole"
			case from == "app" || from == "cli":
			case pluggable(to) && to != "feature/approval":
				why = "only app knows channels and features"
			case pluggable(to) && !strings.HasPrefix(from, "feature/"):
				why = "only a feature asks for approval"
			case slices.Contains(core, from) && slices.Index(core, to) > slices.Index(core, from):
				why = "the core's imports point toward chat"
			case from == "chat":
				why = "the vocabulary imports nothing of ours"
			}
			if why != "" {
				t.Errorf("%s imports %s, but %s", packages[0], imported, why)
			}
		}
	}
}

func TestClawLinksNoCompanionsLibrary(t *testing.T) {
	for _, pkg := range goList(t, "-deps", "claw/cmd/claw") {
		for _, apart := range []string{"whatsmeow", "libsignal", "libp2p"} {
			if strings.Contains(pkg, apart) {
				t.Errorf("claw links %s", pkg)
			}
		}
	}
}
