package e2e

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"claw/e2e/rig"
	"claw/internal/app"
)

// Each release leaves a database in testdata, which every later one must open whole.
// CLAW_TEST_KEEP_DATABASE=1 writes this version's. Never change an earlier one.
func TestDatabasesOfEarlierVersionsOpenWhole(t *testing.T) {
	t.Parallel()
	model := newModel(t, obedient)
	config := model.Config("main", "anthropic") + dearModel
	if os.Getenv("CLAW_TEST_KEEP_DATABASE") != "" {
		keepDatabase(t, rig.NewOn(t, "", config).Start())
	}
	kept, _ := filepath.Glob("testdata/claw-*.db.gz")
	if len(kept) == 0 {
		t.Fatal("no database is kept")
	}
	for _, path := range kept {
		g := rig.NewOn(t, "", config)
		packed, err := os.ReadFile(path)
		rig.Must(t, err)
		unpacker, err := gzip.NewReader(bytes.NewReader(packed))
		rig.Must(t, err)
		database, err := io.ReadAll(unpacker)
		rig.Must(t, err)
		rig.Must(t, os.WriteFile(filepath.Join(g.Home, "claw.db"), database, 0o600))

		conversation := rig.Open(t, g.Start().Owner(), url.Values{"session_id": {"kept"}})
		rig.Contains(t, conversation.Ask("/status"), "Compactions: 1")
		rig.Contains(t, conversation.Ask("still there?"), "echo: still there?")
		rig.Contains(t, lastBody(model), "Summary of the conversation", "Wrote 4 bytes to a.txt", "the last words, 世界")
		rig.Contains(t, conversation.Ask("tool memory action=search query=locker"), "my locker code is 4711")
		rig.Contains(t, conversation.Ask("/schedules"), "water the plants")
		rig.Contains(t, conversation.Ask("/timezone"), "Europe/Berlin")
		rig.Contains(t, g.Run("", "roles").Out, "alex")
		rig.Contains(t, g.Run("", "activity", "recent").Out, "Tariffs")
		if spent := ledger(t, g); spent.Cost == 0 || rowsOf(t, g.DB(), "spend") < 2 {
			t.Fatalf("%s: the ledger holds %+v", path, spent)
		}
	}
}

func keepDatabase(t *testing.T, g *rig.Gateway) {
	conversation := rig.Open(t, g.Owner(), url.Values{"session_id": {"kept"}})
	for _, line := range []string{
		"my locker code is 4711", strings.Repeat("filler ", 200), "/compact", `call write {"path":"a.txt","content":"kept"}`, "the last words, 世界",
		"/timezone Europe/Berlin", `tool schedule action=create when=2099-01-01T09:00 prompt="water the plants"`,
		"tool role action=save name=alex instructions=brief", "tool activity action=publish title=Tariffs text=steel",
	} {
		rig.Lacks(t, conversation.Ask(line), "[FAIL]")
	}
	conversation.Close()
	g.Stop()
	database, err := os.ReadFile(filepath.Join(g.Home, "claw.db"))
	rig.Must(t, err)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err = packer.Write(database)
	rig.Must(t, err)
	rig.Must(t, packer.Close())
	rig.Must(t, os.MkdirAll("testdata", 0o755))
	rig.Must(t, os.WriteFile("testdata/claw-"+app.Version+".db.gz", packed.Bytes(), 0o644))
}
