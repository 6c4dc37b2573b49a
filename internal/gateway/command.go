package gateway

import (
	"cmp"
	"context"
	"log/slog"

	"claw/internal/action"
	"claw/internal/chat"
)

// maxAsides bounds the commands that one user may have running beside the queue.
const maxAsides = 16

// runAtOnce runs a command that skips the queue.
func (g *Gateway) runAtOnce(ctx context.Context, call *action.Call, command *action.Invocation) {
	if command.Mode == action.Instant {
		reply, err := runCommand(ctx, call, command)
		g.answer(ctx, call, reply, err)
	} else if !g.startAside(call, command) {
		g.answer(ctx, call, chat.Reply{}, chat.Refused.Because("Too many of your commands are running. Try again in a moment."))
	}
}

func (g *Gateway) startAside(call *action.Call, command *action.Invocation) (started bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	asides := 0
	for r := range g.runs {
		if r.seq == 0 && r.call.User.ID == call.User.ID {
			asides++
		}
	}
	if !g.open || asides >= maxAsides {
		return false
	}
	ctx, r := g.register(g.work, call, 0)
	g.working.Go(func() {
		defer g.unregister(r)
		reply, err := runCommand(ctx, call, command)
		if err != nil {
			err = cmp.Or(context.Cause(ctx), err)
		}
		g.answer(g.work, call, reply, err)
	})
	return true
}

// runQueued runs a command in its turn, and never twice unless that does no harm.
func runQueued(ctx context.Context, turn *Turn, command *action.Invocation) (chat.Reply, error) {
	if !command.Repeatable {
		if turn.Resumed {
			return chat.Reply{}, chat.Failed.Because("Claw was interrupted while it ran /" + command.Name + ", and did not run it again. It may have taken effect.")
		}
		if err := turn.Commit(ctx, nil); err != nil {
			return chat.Reply{}, err
		}
	}
	if command.Streams {
		defer turn.follow()()
		turn.Progress = turn.Emit
	}
	return runCommand(ctx, &turn.Call, command)
}

func runCommand(ctx context.Context, call *action.Call, command *action.Invocation) (chat.Reply, error) {
	result, err := command.Run(ctx, call)
	reply, ok := result.(chat.Reply)
	if !ok {
		reply.Text = action.ForPeople(result)
	}
	return reply, err
}

// answer ends a message that was never stored, with a reply that is not stored either.
func (g *Gateway) answer(ctx context.Context, call *action.Call, reply chat.Reply, err error) {
	m := call.Message
	if call.User.Rank == chat.Stranger && (m.Group != "" || m.Sender.Discreet) {
		if _, unknown := g.Directory.Device(ctx, m.From.Channel, m.Sender.Source); unknown != nil {
			slog.Info("ignored a message", "channel", m.From.Channel, "source", m.Sender.Source, "reason", "the sender is not paired")
			return
		}
	}
	g.Say(ctx, conclude(reply, err, m))
}

// conclude makes the final reply to messages from what their command or turn returned.
func conclude(reply chat.Reply, err error, messages ...chat.Message) chat.Reply {
	if err != nil {
		reply = chat.Reply{Text: err.Error(), Failure: chat.FailureOf(err), Model: reply.Model, Usage: reply.Usage}
	}
	if reply.Failure == chat.Stopped {
		reply.Text = "" // whoever stopped it has had their answer
	}
	reply.To, reply.Final = cmp.Or(reply.To, messages[0].From), true
	for _, m := range messages {
		if m.ID != "" && !m.Background {
			reply.Answers = append(reply.Answers, m.ID)
		}
	}
	return reply
}
