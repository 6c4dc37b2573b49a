package tcp

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"claw/internal/access"
	"claw/internal/chat"
	"claw/internal/config"
	"claw/internal/gateway"
	"claw/internal/store/storetest"
)

// An inbox records messages. It answers "exit" at once, and the line before it a little later.
type inbox struct {
	gateway.Inbox
	ch       *Channel
	accepted chan chat.Message
}

func (inbox) Ready()                        {}
func (inbox) Flush(context.Context, string) {}

func (in inbox) Accept(ctx context.Context, messages ...chat.Message) error {
	if m := messages[0]; m.Text == "exit" {
		time.AfterFunc(50*time.Millisecond, func() {
			_ = in.ch.Send(ctx, chat.Reply{To: m.From, Text: "Because.", Answers: []string{m.From.Chat + "/1"}}) // the client checks
		})
		return in.ch.Send(ctx, chat.Reply{To: m.From, Text: "Goodbye!", Hangup: true, Answers: []string{m.ID}})
	}
	in.accepted <- messages[0]
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// dial runs a channel, which tune may change, and connects to it.
func dial(t *testing.T, tune func(*Channel)) (*Channel, *net.TCPConn, inbox) {
	t.Parallel()
	directory, err := access.Open(t.Context(), storetest.Open(t), "owner")
	must(t, err)
	ch, err := Listen(t.Context(), config.TCP{Bind: "127.0.0.1", MaxConnections: 10}, directory)
	must(t, err)
	tune(ch)
	in := inbox{ch: ch, accepted: make(chan chat.Message, 1)}
	var running sync.WaitGroup
	running.Go(func() { _ = ch.Run(t.Context(), in) }) // it ends with the test
	t.Cleanup(running.Wait)
	client, err := net.DialTCP("tcp", nil, ch.listener.Addr().(*net.TCPAddr))
	must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return ch, client, in
}

// greet connects, and returns the gateway's side of the connection too.
func greet(t *testing.T, writeTimeout time.Duration) (*net.TCPConn, *conn) {
	ch, client, in := dial(t, func(ch *Channel) { ch.writeTimeout = writeTimeout })
	_, err := client.Write([]byte("hello\n"))
	must(t, err)
	return client, ch.connsOf((<-in.accepted).From.Chat)[0]
}

func (c *conn) send(t *testing.T, text string) error {
	return c.ch.Send(t.Context(), chat.Reply{To: chat.Address{Chat: c.id}, Text: text, Stored: true})
}

func wantEnd(t *testing.T, c *conn, want error) {
	t.Helper()
	select {
	case <-c.ctx.Done():
	case <-time.After(time.Minute):
	}
	if cause := context.Cause(c.ctx); !errors.Is(cause, want) {
		t.Fatalf("the connection ended with %v, want %v", cause, want)
	}
}

func TestClientThatNeverReadsIsClosedAndItsReplyKept(t *testing.T) {
	_, c := greet(t, 100*time.Millisecond)
	if err := c.send(t, strings.Repeat("a", 16<<20)); !errors.Is(err, gateway.ErrAway) {
		t.Fatalf("got %v", err)
	}
	wantEnd(t, c, errSlow)
}

func TestSilentStrangerIsToldAndClosed(t *testing.T) {
	_, client, _ := dial(t, func(ch *Channel) { ch.strangerTimeout = time.Millisecond })
	if said, err := io.ReadAll(client); err != nil || string(said) != "Connection closed: "+string(errSilent)+".\r\n" {
		t.Fatalf("got %q, %v", said, err)
	}
}

func TestExitOnTheHeelsOfAQuestionWaitsForItsAnswer(t *testing.T) {
	_, client, in := dial(t, func(ch *Channel) { ch.scriptGap = time.Hour })
	_, err := io.WriteString(client, "why?\n")
	must(t, err)
	<-in.accepted
	_, err = io.WriteString(client, "exit\n") // in a packet of its own
	must(t, err)
	if said, err := io.ReadAll(client); err != nil || string(said) != "Because.\r\nGoodbye!\r\n" {
		t.Fatalf("got %q, %v", said, err)
	}
}

func TestReplyEndsItsLinesForTelnetAndNamesAFile(t *testing.T) {
	got := render(chat.Reply{Text: "a\r\n\n\x1b]0;b\a\u009bc", File: &chat.File{Path: "d.txt"}})
	if want := "a\r\n\r\n]0;bc\r\n[File: d.txt, in the workspace]\r\n"; string(got) != want {
		t.Fatalf("got %q", got)
	}
}
