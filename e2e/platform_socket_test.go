package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"sync"
	"testing"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"claw/e2e/rig"
	"claw/internal/chat"
	"claw/internal/client"
	"claw/internal/model/modeltest"
	"claw/internal/protocol"
	"claw/internal/store"
)

func TestAUserHasAThousandSocketsOfBothKindsAndNoMore(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "")
	ctx, bob := rig.Context(t), g.AddUser("Bob", chat.Member)
	dial := func(c *client.Client, path string) (*websocket.Conn, error) {
		conn, err := c.Dial(ctx, path, nil)
		if err == nil {
			t.Cleanup(func() { _ = conn.CloseNow() })
		}
		return conn, err
	}
	paths := []string{"/ws", "/activities/ws"}
	var last *websocket.Conn
	for i := range 1000 {
		var err error
		last, err = dial(bob.Client, paths[i%2])
		rig.Must(t, err)
	}
	for _, path := range paths {
		if _, err := dial(bob.Client, path); client.Status(err) != http.StatusTooManyRequests {
			t.Fatalf("one more at %s gets %v", path, err)
		}
		_, err := dial(g.Owner(), path)
		rig.Must(t, err)
	}
	rig.Contains(t, terminalOf(t, g, bob).exits(1, "send", "status"), "1000 connections open")
	rig.Must(t, last.CloseNow())
	rig.Eventually(t, "there is room again", func() bool {
		_, err := dial(bob.Client, "/ws")
		return err == nil
	})
}

func TestANoticeThatALeavingClientNeverReadWaitsForTheNext(t *testing.T) {
	t.Parallel()
	g := rig.Start(t, "")
	ctx := rig.Context(t)
	_, err := g.DB().Exec(ctx, `INSERT INTO outbox (channel, chat, reply, created_at) SELECT 'api', id || '/s', '{"text":"late news"}', $1 FROM users`, store.Now())
	rig.Must(t, err)
	conn, err := g.Owner().Dial(ctx, "/ws", url.Values{"session_id": {"s"}})
	rig.Must(t, err)
	rig.Must(t, wsjson.Write(ctx, conn, protocol.Request{Action: "message", Content: "/help"}))
	// Once the notice is on its way, the client closes in good order, and does not answer the ping behind it.
	for frame := (protocol.Frame{}); frame.Type != protocol.Log; {
		rig.Must(t, wsjson.Read(ctx, conn, &frame))
	}
	rig.Must(t, conn.Close(websocket.StatusNormalClosure, ""))

	next := rig.Open(t, g.Owner(), url.Values{"session_id": {"s"}, "follow": {"1"}})
	next.Take(func(f protocol.Frame) bool { return f.Message == "late news" })
}

func TestABackgroundQuestionReachesThePhoneWhileSendIsStillConnected(t *testing.T) {
	t.Parallel()
	finish := make(chan struct{})
	release := sync.OnceFunc(func() { close(finish) })
	defer release()
	tg, telegram := withTelegram(t)
	g := rig.Start(t, free(newModel(t, func(r modeltest.Request) modeltest.Reply {
		switch {
		case said(r) != "delegate":
			return obedient(r)
		case len(r.LastResults()) == 0:
			return modeltest.Use("task", fmt.Sprintf(`{"action":"start","prompt":%q}`, `call write {"path":"later.txt","content":"x"}`))
		}
		return modeltest.Reply{Text: "It is under way.", Gate: finish}
	}))+telegram+"[tools]\nask = [\"write\"]\n")
	tg.Say(tgOwner, "hello")
	heard(t, tg, tgOwner)
	own := ownTerminal(t, g)
	send := own.start("send", "delegate")
	rig.Contains(t, heard(t, tg, tgOwner), "later.txt", "/approve")
	rig.Contains(t, own.run("activity", "list", "--action", "message_received"), "later.txt")
	release()
	send.until("complete")
	send.exits(0)

	// The question of the turn that send waits for stays with it.
	send = own.start("send", `call write {"path":"now.txt","content":"x"}`)
	rig.Contains(t, send.until("/approve"), "now.txt")
	rig.Lacks(t, own.run("activity", "list"), "now.txt")
	own.say("/stop")
	send.until("complete")
	send.exits(0)
}
