package model

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Limits of a model that nothing is known about.
const (
	DefaultWindow    = 128_000
	DefaultMaxOutput = 8192
)

// leastOutput is the lowest limit on a reply that every API takes.
const leastOutput = 16

// askAgain is the pause between Lookups whose answer is not final.
const askAgain = 15 * time.Second

// Info is what is known about a model.
type Info struct {
	Window    int // tokens of request and reply together
	MaxOutput int // tokens of one reply; at most a quarter of Window
	Vision    bool
	Price
}

// A Provider is a Model under its name in the configuration.
type Provider struct {
	Name, API string
	ID        string // the model's id at its API
	Model
	// Lookup finds the Info, with zero for a limit that it does not know. It is
	// called on first need, and now and then for as long as its answer is not final.
	Lookup func(context.Context) (info Info, final bool)

	known struct {
		sync.Mutex // held during a Lookup, so that many calls make one
		Info
		final bool
		at    time.Time
	}
	window   atomic.Int64 // as an Overflow named it
	noImages atomic.Bool  // the server said that it takes none
	// holdText keeps an answer from being streamed, since the last began with reasoning that only its end marked.
	holdText atomic.Bool

	mu    sync.Mutex
	fault fault
}

// Origin is what this provider's messages hold in Message.Origin.
func (p *Provider) Origin() string { return p.Name + "/" + p.API + "/" + p.ID }

// Info describes the model. Only the first call may ask the server.
func (p *Provider) Info(ctx context.Context) Info {
	info := p.lookUp(ctx)
	info.Window = cmp.Or(info.Window, DefaultWindow)
	if learnt := int(p.window.Load()); learnt > 0 {
		info.Window = min(info.Window, learnt)
	}
	info.MaxOutput = max(min(cmp.Or(info.MaxOutput, DefaultMaxOutput), info.Window/4), leastOutput)
	info.Vision = info.Vision && !p.noImages.Load()
	return info
}

func (p *Provider) lookUp(ctx context.Context) Info {
	p.known.Lock()
	defer p.known.Unlock()
	if p.Lookup != nil && !p.known.final && time.Since(p.known.at) > askAgain {
		p.known.Info, p.known.final = p.Lookup(ctx)
		if ctx.Err() == nil {
			p.known.at = time.Now()
		}
	}
	return p.known.Info
}

// Stream repairs the request's messages, holds MaxTokens to what the model
// allows, and asks the Model. The calls of the answer have distinct ids.
// onText may be nil.
func (p *Provider) Stream(ctx context.Context, req *Request, onText func(string)) (Response, error) {
	if onText == nil {
		onText = func(string) {}
	}
	info, origin, sent := p.Info(ctx), p.Origin(), *req
	sent.Messages = Repair(req.Messages, origin, info.Vision)
	sent.MaxTokens = min(cmp.Or(req.MaxTokens, info.MaxOutput), info.MaxOutput)
	sent.Window = info.Window
	hold, streamed := p.holdText.Load(), 0
	stream := func(piece string) {
		streamed += len(piece)
		if !hold {
			onText(piece)
		}
	}
	resp, err := p.Model.Stream(ctx, &sent, stream)
	if err != nil && p.refusedImage(err, sent.Messages) {
		sent.Messages = Repair(req.Messages, origin, false)
		resp, err = p.Model.Stream(ctx, &sent, stream)
	}
	if err != nil {
		if hold {
			resp.Unseen += streamed
		}
		return resp, p.attribute(err)
	}
	m := resp.Message
	p.holdText.Store(streamed > len(m.Text))
	if hold {
		onText(m.Text)
	}
	m.Role, m.Origin = Assistant, origin
	if resp.Truncated {
		m.Calls, m.Reasoning = nil, nil
	}
	completeCalls(m.Calls)
	return resp, nil
}

// completeCalls gives each call an id of its own, and arguments.
func completeCalls(calls []Call) {
	for i := range calls {
		call := &calls[i]
		if call.ID == "" || slices.ContainsFunc(calls[:i], func(c Call) bool { return c.ID == call.ID }) {
			call.ID = "call_" + rand.Text()
		}
		if blank(call.Args) {
			call.Args = "{}"
		}
	}
}

// refusedImage reports whether an image made the server refuse the request, as
// it would every later one of that conversation.
func (p *Provider) refusedImage(err error, sent []*Message) bool {
	if !slices.ContainsFunc(sent, func(m *Message) bool { return len(m.Images) > 0 }) {
		return false
	}
	if RefusedWith(err, "image input", "support image", "multimodal", "multi-modal", "variant `image_url`", "image_url is only supported") {
		p.noImages.Store(true)
		return true
	}
	return RefusedWith(err, "image", "vision")
}

// attribute signs an error with the provider's name, and learns from it.
func (p *Provider) attribute(err error) error {
	if e, ok := errors.AsType[*Error](err); ok {
		e.Provider = p.Name
		if e.Class == Overflow && e.Window > 0 {
			p.window.Store(int64(e.Window))
		}
	}
	return err
}
