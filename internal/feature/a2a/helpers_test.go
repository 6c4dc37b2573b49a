package a2a

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	wire "github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"

	"claw/e2e/rig"
	"claw/internal/access"
	"claw/internal/action"
	"claw/internal/api"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/gateway"
	"claw/internal/store"
	"claw/internal/workspace"
)

// A site is the feature on a real gateway and database, over HTTP only, with a script in place of the agent.
type site struct {
	*Feature
	t         *testing.T
	url       string
	handler   http.Handler
	forgotten []string
}

// storageLimit holds for every user of a site, even the owner.
const storageLimit = 1 << 30

func newSite(t *testing.T, db *store.DB, agent gateway.Handler) *site {
	directory, err := access.Open(t.Context(), db, "owner")
	rig.Must(t, err)
	g := gateway.New(gateway.Options{
		DB: db, Directory: directory, Actions: action.NewRegistry(nil), ParallelTurns: 1000,
		Spaces: workspace.Spaces{Top: t.TempDir(), Limit: func(chat.User) int64 { return storageLimit }},
	}, agent)
	s := &site{t: t}
	s.Feature = New(Options{
		Config:  config.A2A{Enabled: true, Name: "Claw", Description: "Under test.", Wait: config.Duration{Duration: time.Minute}},
		Gateway: g, Version: "1",
		Forget: func(_ *store.Tx, conversation string) error {
			s.forgotten = append(s.forgotten, conversation)
			return nil
		},
	})
	routes := api.New(api.Options{Gateway: g})
	s.Route(routes)
	server := httptest.NewServer(routes)
	s.url, s.handler = server.URL, routes

	var running sync.WaitGroup
	started := make(chan struct{})
	running.Go(func() { g.Run(t.Context(), func() { close(started) }) })
	<-started
	t.Cleanup(func() {
		server.Close()
		running.Wait()
	})
	return s
}

// echo answers with the message, except that "hang" waits to be stopped.
func echo(ctx context.Context, turn *gateway.Turn) (chat.Reply, error) {
	if turn.Message.Text == "hang" {
		<-ctx.Done()
	}
	return chat.Reply{Text: turn.Message.Text}, context.Cause(ctx)
}

func (s *site) secret(alias string) string {
	said, err := s.token(s.t.Context(), alias)
	rig.Must(s.t, err)
	return said[strings.LastIndex(said, " ")+1:]
}

// caller is the library's client, as a peer with a token of its own.
func (s *site) caller(alias string) a2aclient.Transport {
	return a2aclient.NewJSONRPCTransport(s.url+"/a2a", &http.Client{Transport: s.overHTTP(s.secret(alias))})
}

// run is the tool, as the owner.
func (s *site) run(r request) (snapshot, error) {
	owner := s.Gateway.Directory.OwnerID()
	result, err := s.do(s.t.Context(), &action.Call{User: chat.User{ID: owner, Rank: chat.Owner}, Space: owner}, r)
	done, _ := result.(taskResult)
	return done.Snapshot, err
}

func saying(words string) *wire.SendMessageRequest {
	return &wire.SendMessageRequest{
		Message: wire.NewMessage(wire.MessageRoleUser, textParts(words)...),
		Config:  &wire.SendMessageConfig{ReturnImmediately: words == "hang"},
	}
}

func send(t *testing.T, caller a2aclient.Transport, request *wire.SendMessageRequest) *wire.Task {
	t.Helper()
	result, err := caller.SendMessage(t.Context(), nil, request)
	rig.Must(t, err)
	return result.(*wire.Task)
}
