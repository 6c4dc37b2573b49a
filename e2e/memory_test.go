package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"claw/e2e/rig"
	"claw/internal/chat"
	"claw/internal/model/modeltest"
)

func TestMemorySpansConversationsAndNoUsers(t *testing.T) {
	t.Parallel()
	model := newModel(t, obedient)
	g := rig.Start(t, free(model))
	const search = `call memory {"action":"search","query":"locker code"}`
	rig.Contains(t, g.Ask(`call memory {"action":"save","text":"my locker code is 4711"}`), "Saved as #", "memory/notes.md")
	rig.Contains(t, g.Console().Ask(search), "memory/notes.md:\n#", " my locker code is 4711")

	before := len(model.Requests())
	bob := rig.Open(t, g.AddUser("Bob", chat.Member).Client, nil)
	rig.Contains(t, bob.Ask(search), "result: Nothing found.")
	for _, request := range model.Requests()[before:] {
		rig.Lacks(t, string(request.Body), "code is 4711")
	}
	rig.Contains(t, bob.Ask("/embeddings rebuild"), "embeddings:rebuild")
	rig.Contains(t, rig.Open(t, g.AddUser("Eve", chat.Guest).Client, nil).Ask("tool memory action=search query=locker"), "tools:memory")
}

func TestClearTakesAConversationOutOfMemory(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, free(newModel(t, obedient)))
	const search = "tool memory action=search query=quokka"
	g.Ask("I once fed a quokka")
	rig.Contains(t, g.Ask(search), "[user] I once fed a quokka", "[assistant] echo: I once fed a quokka")
	if got, want := g.Ask("/embeddings"), "Embeddings Status\n\nSession transcripts: 2 chunks\nMemory files: 0 chunks\n\nModel: none\n"; !strings.HasPrefix(got, want) {
		t.Errorf("got %q", got)
	}
	g.Ask("/clear")
	for _, name := range []string{"claw.db", "claw.db-wal"} {
		content, _ := os.ReadFile(filepath.Join(g.Home, name)) // there is none on PostgreSQL
		if strings.Contains(string(content), "fed a quokka") {
			t.Errorf("%s still holds the message", name)
		}
	}
	rig.Contains(t, g.Ask(search), "Nothing found.")
}

func TestMemoryReadsAnUploadedPDF(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "")
	const content = "BT /F 10 Tf 50 700 Td (The boiler is under warranty until 2031.) Tj ET"
	pdf, index := "%PDF-1.4\n", ""
	for i, object := range []string{
		"<< /Type /Catalog /Pages 2 0 R >>", "<< /Type /Pages /Kids [3 0 R] /Count 1 >>",
		"<< /Type /Page /Contents 4 0 R /Resources << /Font << /F << /Encoding /WinAnsiEncoding >> >> >> >>",
		fmt.Sprintf("<< /Length %d >>\nstream\n%s\nendstream", len(content), content),
	} {
		index += fmt.Sprintf("%010d 00000 n \n", len(pdf))
		pdf += fmt.Sprintf("%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	pdf += fmt.Sprintf("xref\n0 5\n0000000000 65535 f \n%strailer\n<< /Size 5 /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n", index, len(pdf))
	uploads := filepath.Join(g.Workspace(), "uploads")
	rig.Must(t, os.MkdirAll(uploads, 0o700))
	rig.Must(t, os.WriteFile(filepath.Join(uploads, "house.pdf"), []byte(pdf), 0o600))
	rig.Must(t, os.WriteFile(filepath.Join(uploads, "cut.pdf"), []byte(pdf[:100]), 0o600))
	rig.Contains(t, g.Ask(`tool memory action=search query="warranties"`), "uploads/house.pdf:\n#", "until 2031", "Not searched:\n  uploads/cut.pdf: ")
}

func TestEmbeddingsFollowTheChatInTheBackground(t *testing.T) {
	t.Parallel()
	model := newModel(t, obedient, modeltest.Embedder(func(_, text string) ([]float32, error) {
		return modeltest.Vector(strings.ReplaceAll(text, "physician", "doctor")), nil
	}))
	config := "[models]\nchain = [\"main\"]\nembed = \"minilm\"\n" + free(model) + model.Config("minilm", "ollama")
	g := rig.Start(t, config)
	g.Ask("my doctor is Okafor")
	const search = "tool memory action=search query=physician"
	rig.Eventually(t, "a search by meaning finds the message", func() bool { return strings.Contains(g.Ask(search), "Okafor") })
	settled := func() bool {
		return g.Ask("/embeddings status") == "Embeddings Status\n\nSession transcripts: 2 chunks\nMemory files: 0 chunks\n\nModel: minilm\nProvider: ollama"
	}
	rig.Eventually(t, "all is embedded", settled)
	rig.Contains(t, g.Ask("/embeddings rebuild"), "2 chunks in the background")
	rig.Contains(t, g.Ask(search), "Okafor")
	rig.Eventually(t, "all is embedded again", settled)

	g.Stop()
	g.Configure(strings.Replace(config, model.Config("minilm", "ollama"), strings.Replace(model.Config("minilm", "openai"), "stand-in-key", "revoked", 1), 1))
	g.Start().Ask(`tool memory action=save text="the spare key is under the gnome"`)
	rig.Contains(t, g.Ask("tool memory action=search query=gnome"), "spare key")
	rig.Contains(t, g.Ask("/embeddings"), "Embeddings are down")
	rig.Contains(t, g.Ask("/status"), "Embeddings are down")
}
