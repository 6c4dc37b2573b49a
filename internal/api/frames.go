package api

import (
	"cmp"
	"context"
	"slices"

	"claw/internal/chat"
	"claw/internal/protocol"
)

// progressFrames is what the client is told of a turn's event. The caller holds s.mu.
func (s *socket) progressFrames(e chat.Event) []protocol.Frame {
	if !s.follows && !s.waiting[e.Message] {
		return nil
	}
	typewriter, id := s.typed[e.Message], s.clientID(e.Message)
	if typewriter == nil {
		return s.firstFrames(e)
	}
	if e.Kind == chat.Began { // the turn was taken up again, from its start
		e = chat.Event{Kind: chat.Rewound}
	}
	switch {
	case e.Kind == chat.Recap: // another client has come
		return nil
	case e.Kind == chat.Rewound && s.follows:
		*typewriter = chat.Typewriter{}
		return []protocol.Frame{{Type: protocol.Warning, ID: id, Code: protocol.CodeRewound, Content: typewriter.Type(e)}}
	case e.Kind == chat.Wrote || e.Kind == chat.Rewound:
		if fresh := typewriter.Type(e); fresh != "" {
			return []protocol.Frame{{Type: protocol.Text, ID: id, Content: fresh}}
		}
		return nil
	}
	status := protocol.Frame{Type: protocol.Status, ID: id, Stage: string(e.Kind), Tool: e.Tool, CallID: e.CallID, Detail: e.Text}
	if e.Failed {
		status.Stage = protocol.ToolFailed
	}
	return []protocol.Frame{status}
}

// firstFrames is progressFrames for a turn that the client has seen nothing of.
// One that has come in mid-answer gets a recap if it follows, and else the whole at the end.
func (s *socket) firstFrames(e chat.Event) []protocol.Frame {
	switch {
	case e.Kind == chat.Began:
		s.typed[e.Message] = new(chat.Typewriter)
		if s.follows {
			return []protocol.Frame{{Type: protocol.Status, ID: s.clientID(e.Message), Stage: string(chat.Began)}}
		}
	case e.Kind == chat.Recap && s.follows:
		began := s.firstFrames(chat.Event{Kind: chat.Began, Message: e.Message})
		return append(began, s.progressFrames(chat.Event{Kind: chat.Wrote, Message: e.Message, Text: e.Text})...)
	}
	return nil
}

// noticeFrame shows a reply that answers none of the client's messages.
func noticeFrame(reply chat.Reply) protocol.Frame {
	notice := protocol.Frame{Type: protocol.Log, Level: "notice", Message: reply.Text, Plain: !reply.Markdown, Buttons: reply.Buttons, File: reply.File}
	if reply.Alert {
		notice.Level = "alert"
	}
	return notice
}

// answerFrames are the rest of a reply's text, its cost, and an end for each message that it answers.
func (s *socket) answerFrames(ctx context.Context, reply chat.Reply) (frames []protocol.Frame) {
	ended, rest := s.finish(reply)
	if reply.Failure == "" && rest != "" {
		frames = append(frames, protocol.Frame{Type: protocol.Text, ID: ended[0], Content: rest, Plain: !reply.Markdown, Buttons: reply.Buttons})
	}
	usage := protocol.Usage{Usage: reply.Usage, Credits: reply.Usage.Cost.Dollars()}
	usage.Cost = 0 // clients read dollars
	if reply.Usage.Cost > 0 {
		if account, err := s.server.Meter.Account(ctx, s.caller.User); err == nil {
			frames = append(frames, protocol.Frame{Type: protocol.Cost, ID: ended[0], CreditsUsed: &usage.Credits, BalanceAfter: new(account.Credits().Dollars())})
		}
	}
	// The message that carries the text ends last: until then, the client knows that text if it comes again.
	for _, joined := range slices.Backward(ended[1:]) {
		frames = append(frames, endFrame(joined, reply, protocol.Usage{}))
	}
	return append(frames, endFrame(ended[0], reply, usage))
}

// finish forgets the messages that a reply answers. It returns the client's ids of those that it knows, and the text that it lacks.
func (s *socket) finish(reply chat.Reply) (ended []string, rest string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	rest = reply.Text
	if typewriter := s.typed[reply.Answers[0]]; typewriter != nil {
		rest = typewriter.Finish(reply.Text)
	}
	for _, id := range reply.Answers {
		if s.follows || s.waiting[id] {
			ended = append(ended, s.clientID(id))
		}
		delete(s.waiting, id)
		delete(s.typed, id)
	}
	return ended, rest
}

func endFrame(id string, reply chat.Reply, usage protocol.Usage) protocol.Frame {
	if reply.Failure != "" && reply.Failure != chat.Stopped {
		return protocol.Frame{Type: protocol.Error, ID: id, Code: string(reply.Failure), Message: reply.Text}
	}
	return protocol.Frame{Type: protocol.Complete, ID: id, Success: new(reply.Failure == ""), Mode: cmp.Or(reply.Model, "command"), Usage: &usage}
}
