package api

import (
	"context"
	"slices"
	"strings"

	"github.com/coder/websocket"

	"claw/internal/chat"
	"claw/internal/protocol"
)

// clientID is a message's id as its client knows it.
func (k *socket) clientID(id string) string { return strings.TrimPrefix(id, k.chat+"/") }

// watch passes on a turn's progress.
func (k *socket) watch(e chat.Event) {
	k.mu.Lock()
	if !k.follows && !k.waiting[e.Message] {
		k.mu.Unlock()
		return
	}
	if e.Kind == chat.Recap {
		missed := k.follows && k.typed[e.Message] == nil
		k.mu.Unlock()
		if missed {
			k.watch(chat.Event{Kind: chat.Began, Message: e.Message})
			k.watch(chat.Event{Kind: chat.Wrote, Message: e.Message, Text: e.Text})
		}
		return
	}
	if e.Kind == chat.Began && k.typed[e.Message] == nil {
		k.typed[e.Message] = new(chat.Typewriter)
	} else if e.Kind == chat.Began { // taken up again, from the start
		e = chat.Event{Kind: chat.Rewound, Message: e.Message}
	}
	typewriter, frame := k.typed[e.Message], protocol.Frame{ID: k.clientID(e.Message)}
	switch {
	case typewriter == nil: // it came in mid-answer, and gets a recap or the whole at the end
	case e.Kind == chat.Rewound && k.follows:
		*typewriter = chat.Typewriter{}
		frame.Type, frame.Code, frame.Content = protocol.Warning, protocol.CodeRewound, typewriter.Type(e)
	case e.Kind == chat.Wrote || e.Kind == chat.Rewound:
		if frame.Content = typewriter.Type(e); frame.Content != "" {
			frame.Type = protocol.Text
		}
	case e.Kind != chat.Began || k.follows:
		frame.Type, frame.Stage, frame.Tool, frame.CallID, frame.Detail = protocol.Status, string(e.Kind), e.Tool, e.CallID, e.Text
		if e.Failed {
			frame.Stage = "tool_failed"
		}
	}
	k.mu.Unlock()
	if frame.Type != "" {
		k.queue(outgoing{frame: frame})
	}
}

// deliver queues a reply, and returns a function that waits to learn whether the client read it.
func (k *socket) deliver(ctx context.Context, reply chat.Reply) (read func() bool) {
	receipt := make(chan struct{})
	hangup := reply.Hangup && k.asked(reply)
	var out []outgoing
	for _, frame := range k.frames(ctx, reply) {
		out = append(out, outgoing{frame: frame})
	}
	k.queue(append(out, outgoing{read: receipt, last: hangup})...)
	return func() bool {
		select {
		case <-receipt:
			return true
		case <-k.ctx.Done(): // a client that has its answer may leave without a pong
			return hangup || websocket.CloseStatus(context.Cause(k.ctx)) == websocket.StatusNormalClosure
		case <-ctx.Done():
			return false
		}
	}
}

func (k *socket) frames(ctx context.Context, reply chat.Reply) []protocol.Frame {
	if reply.Failure == chat.Answered && !k.asked(reply) {
		return nil
	}
	if len(reply.Answers) == 0 || !k.follows && !k.asked(reply) {
		if reply.Empty() {
			return nil
		}
		notice := protocol.Frame{Type: protocol.Log, Level: "notice", Message: reply.Text, Plain: !reply.Markdown, Buttons: reply.Buttons, File: reply.File}
		if reply.Alert {
			notice.Level = "alert"
		}
		return []protocol.Frame{notice}
	}

	k.mu.Lock()
	typewriter := k.typed[reply.Answers[0]]
	var ended []string
	for _, id := range reply.Answers {
		if k.follows || k.waiting[id] {
			ended = append(ended, k.clientID(id))
		}
		delete(k.waiting, id)
		delete(k.typed, id)
	}
	k.mu.Unlock()

	var frames []protocol.Frame
	if reply.Failure == "" {
		rest := reply.Text
		if typewriter != nil {
			rest = typewriter.Finish(reply.Text)
		}
		if rest != "" {
			frames = append(frames, protocol.Frame{Type: protocol.Text, ID: ended[0], Content: rest, Plain: !reply.Markdown, Buttons: reply.Buttons})
		}
	}
	usage := &protocol.Usage{Usage: reply.Usage, Credits: reply.Usage.Cost.Dollars()}
	usage.Cost = 0
	if reply.Usage.Cost > 0 {
		if account, err := k.hub.server.Meter.Account(ctx, k.caller.User); err == nil {
			frames = append(frames, protocol.Frame{Type: protocol.Cost, ID: ended[0], CreditsUsed: &usage.Credits, BalanceAfter: new(account.Credits().Dollars())})
		}
	}
	// The message that carries the text ends last: until then, the client knows that text if it comes again.
	for i, id := range slices.Backward(ended) {
		end := protocol.Frame{Type: protocol.Complete, ID: id, Success: new(reply.Failure == ""), Mode: reply.Model, Usage: usage}
		if i > 0 {
			end.Usage = new(protocol.Usage)
		}
		if reply.Model == "" {
			end.Mode = "command"
		}
		if reply.Failure != "" && reply.Failure != chat.Stopped {
			end = protocol.Frame{Type: protocol.Error, ID: id, Code: string(reply.Failure), Message: reply.Text}
		}
		frames = append(frames, end)
	}
	return frames
}
