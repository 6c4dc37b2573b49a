//go:build tck

package a2a

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	wire "github.com/a2aproject/a2a-go/v2/a2a"

	"claw/e2e/rig"
	"claw/internal/chat"
	"claw/internal/gateway"
	"claw/internal/store"
	"claw/internal/store/storetest"
)

// TestCompatibilityKit runs a2aproject/a2a-tck from the folder in CLAW_TEST_A2A_TCK, with its python3 first on PATH.
func TestCompatibilityKit(t *testing.T) {
	var s *site
	s = newSite(t, storetest.Open(t), func(ctx context.Context, turn *gateway.Turn) (chat.Reply, error) { return s.scenario(ctx, turn) })
	secret, messageID := s.secret("tck"), regexp.MustCompile(`"messageId": ?"[^"]+`)

	// The kit sends no token, gives different messages one id, which Claw would take
	// for repeats, and spells a parameter otherwise than the specification does.
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		body = bytes.ReplaceAll(body, []byte(`"history_length"`), []byte(`"historyLength"`))
		r.Body = io.NopCloser(bytes.NewReader(messageID.ReplaceAll(body, []byte("${0}-"+rand.Text()))))
		r.Header.Set("Authorization", "Bearer "+secret)
		s.handler.ServeHTTP(w, r)
	}))
	defer front.Close()
	kit := exec.Command("python3", "run_tck.py", "--sut-host", front.URL, "--transport", "jsonrpc", "--level", "must")
	kit.Dir, kit.Stdout, kit.Stderr = os.Getenv("CLAW_TEST_A2A_TCK"), os.Stdout, os.Stderr
	// One test wants the agent to answer with a bare message. Claw always makes a task, as the protocol allows.
	kit.Env = append(os.Environ(), `PYTEST_ADDOPTS=-k "not TestMessageResponse"`)
	rig.Must(t, kit.Run())
}

// scenario is the agent that the kit expects, which chooses what to do by the message's id.
func (s *site) scenario(ctx context.Context, turn *gateway.Turn) (chat.Reply, error) {
	is := func(name string) bool { return strings.Contains(turn.Message.ID, name) }
	artifact := func(part *wire.Part) (chat.Reply, error) {
		turn.AtEnd(func(tx *store.Tx) error {
			t, err := lockTask(tx, turn.Message.From.Chat)
			if err != nil {
				return err
			}
			t.Served.Artifacts = append(t.Served.Artifacts, &wire.Artifact{ID: wire.NewArtifactID(), Parts: wire.ContentParts{part}})
			return t.save(tx)
		})
		return chat.Reply{}, nil
	}
	switch {
	case is("artifact-file-url"):
		return artifact(&wire.Part{Content: wire.URL("https://example.com/output.txt"), Filename: "output.txt", MediaType: "text/plain"})
	case is("artifact-data"):
		return artifact(wire.NewDataPart(map[string]any{"key": "value", "count": 42}))
	case is("artifact-file"):
		rig.Must(s.t, s.Gateway.Spaces.Write(turn.Space, "output.txt", strings.NewReader("output")))
		return chat.Reply{}, s.Gateway.Send(ctx, chat.Reply{To: turn.Message.From, File: &chat.File{Space: turn.Space, Path: "output.txt"}})
	case is("artifact-text"):
		return chat.Reply{Text: "Generated text content"}, nil
	case is("input-required"):
		return chat.Reply{Text: "And then? " + askMark}, nil
	case is("reject-task"):
		return chat.Reply{}, chat.Denied
	case is("test-resubscribe"):
		time.Sleep(4 * time.Second)
	}
	return chat.Reply{Text: "Hello from TCK"}, nil
}
