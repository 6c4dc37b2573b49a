package gateway

import (
	"time"

	"claw/internal/chat"
	"claw/internal/store"
)

const (
	firstPreview = 300 * time.Millisecond
	previewEvery = time.Second
)

// Emit shows the turn's progress to its chat, as far as the channel can.
func (t *Turn) Emit(e chat.Event) {
	if t.channel == nil || t.Message.Background {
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
	if _, ok := t.channel.(Watcher); ok {
		e.Message = t.Message.ID
		t.g.relay(relay{To: t.Message.From, Event: &e})
	}
}

// follow announces the turn, and previews it until the returned function is called.
func (t *Turn) follow() (stop func()) {
	t.Emit(chat.Event{Kind: chat.Began})
	if t.channel == nil || t.Message.Background {
		return func() {}
	}
	if _, ok := t.channel.(Previewer); !ok {
		return t.g.recaps(t.Message.From).Subscribe(func(struct{}) { t.Emit(chat.Event{Kind: chat.Recap}) })
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.preview = time.AfterFunc(firstPreview, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.preview != nil {
			t.g.relay(relay{To: t.Message.From, Preview: new(t.written.String())})
			t.preview.Reset(previewEvery)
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
