package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"claw/internal/action"
	"claw/internal/chat"
	"claw/internal/store"
	"claw/internal/workspace"
)

// A Handler answers a message that is not a command. An error is shown to the
// sender in place of the reply.
//
// It is also called for a message that was stopped before its turn, with a
// context that has ended with chat.Stopped, so that middleware sees every
// message end. After a crash or a shutdown it is called again for the same turn.
type Handler func(ctx context.Context, turn *Turn) (chat.Reply, error)

// A Turn is the answering of one message, and of those that join it.
type Turn struct {
	action.Call
	ID int64
	// Resumed says that an earlier attempt got as far as a Commit.
	Resumed bool

	// Middleware may set these for the agent.

	Instructions []string // added to the system text; keep them the same from turn to turn
	Model        string   // the provider to try first

	g     *Gateway
	rows  []row
	atEnd []func(*store.Tx) error

	mu      sync.Mutex
	written strings.Builder // the answer so far, kept for previews and recaps
	preview *time.Timer
}

// Commit runs fn, if any, and records in the same transaction that the turn's messages have been taken up.
func (t *Turn) Commit(ctx context.Context, fn func(*store.Tx) error) error {
	return t.g.DB.Write(ctx, func(tx *store.Tx) error {
		for i := range t.rows {
			if r := &t.rows[i]; !r.started {
				if err := tx.Exec(`UPDATE inbox SET started = TRUE WHERE seq = $1`, r.seq); err != nil {
					return err
				}
				tx.OnCommit(func() { r.started = true })
			}
		}
		if fn == nil {
			return nil
		}
		return fn(tx)
	})
}

// AtEnd adds a write to the commit that stores the reply, however the turn ends.
// It is dropped if a crash or a shutdown cuts the turn short.
func (t *Turn) AtEnd(write func(*store.Tx) error) { t.atEnd = append(t.atEnd, write) }

// Join takes the plain messages that the same speaker has sent since, which this turn's reply then ends too.
func (t *Turn) Join(ctx context.Context) ([]chat.Message, error) {
	if t.Message.Purpose != chat.Talk {
		return nil, nil
	}
	later, err := t.g.rows(ctx, t.Conversation, t.rows[len(t.rows)-1].seq, 20)
	var joined []chat.Message
	for _, r := range later {
		m := r.message
		// Commands, files and messages to a role need a turn of their own.
		if r.userID != t.User.ID || r.stopped || m.From != t.Message.From || m.Purpose != chat.Talk ||
			!m.Literal || len(m.Files) > 0 || strings.HasPrefix(m.Text, "@") || strings.HasPrefix(m.Text, "/") {
			break
		}
		t.rows, joined = append(t.rows, r), append(joined, m)
	}
	return joined, err
}

// Emit shows the turn's progress to its chat, as far as the channel can.
func (t *Turn) Emit(e chat.Event) {
	l := t.g.link(t.Message.From.Channel)
	if l == nil || t.Message.Background {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch e.Kind {
	case chat.Rewound:
		t.written.Reset()
		fallthrough
	case chat.Wrote:
		t.written.WriteString(e.Text)
	case chat.Recap:
		e.Text = t.written.String()
	}
	if _, ok := l.channel.(Watcher); ok {
		e.Message = t.Message.ID
		t.g.relay(relay{To: t.Message.From, Event: &e})
	}
}

// follow announces the turn, and previews it until the returned function is called.
func (t *Turn) follow() (stop func()) {
	t.Emit(chat.Event{Kind: chat.Began})
	l := t.g.link(t.Message.From.Channel)
	if l == nil || t.Message.Background {
		return func() {}
	}
	if _, ok := l.channel.(Previewer); !ok {
		return t.g.recaps(t.Message.From).Subscribe(func(struct{}) { t.Emit(chat.Event{Kind: chat.Recap}) })
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.preview = time.AfterFunc(300*time.Millisecond, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.preview != nil {
			t.g.relay(relay{To: t.Message.From, Preview: new(t.written.String())})
			t.preview.Reset(time.Second)
		}
	})
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.preview.Stop()
		t.preview = nil
	}
}

func (g *Gateway) recaps(to chat.Address) store.Topic[struct{}] {
	return store.NewTopic[struct{}](g.DB, "recap "+to.String())
}

// Recap has the turn that runs in a chat, on whichever gateway, emit its answer so far.
func (g *Gateway) Recap(to chat.Address) { g.recaps(to).Publish(struct{}{}) }

// fetchFiles brings the message's files into the workspace. The agent is told of one that fails.
func (g *Gateway) fetchFiles(ctx context.Context, turn *Turn) {
	l := g.link(turn.Message.From.Channel)
	if l == nil {
		return
	}
	fetcher, ok := l.channel.(Fetcher)
	if !ok {
		return
	}
	for i := range turn.Message.Files {
		file := &turn.Message.Files[i]
		if file.Path != "" {
			continue
		}
		file.Name = workspace.FileName(file.Name)
		to := path.Join("received", fmt.Sprintf("%d-%d-%s", turn.ID, i+1, file.Name))
		if err := g.fetch(ctx, fetcher, *file, turn.Space, to); err != nil {
			file.Problem = err.Error()
		} else {
			file.Space, file.Path = turn.Space, to
		}
	}
}

func (g *Gateway) fetch(ctx context.Context, fetcher Fetcher, file chat.File, space, to string) error {
	tooLarge := fmt.Errorf("it is larger than %d MB", chat.MaxFile>>20)
	if file.Size > chat.MaxFile {
		return tooLarge
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	var content io.ReadCloser
	for failures := 1; ; failures++ {
		var err error
		if content, err = fetcher.Fetch(ctx, file); err == nil {
			break
		} else if IsPermanent(err) || failures == 4 || !sleep(ctx, backoff(failures+1), nil) {
			return cmp.Or(context.Cause(ctx), err)
		}
	}
	defer content.Close()
	err := g.Spaces.Write(space, to, http.MaxBytesReader(nil, content, chat.MaxFile))
	if errors.As(err, new(*http.MaxBytesError)) {
		return tooLarge
	}
	return err
}
