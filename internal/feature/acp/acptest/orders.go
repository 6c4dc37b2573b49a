package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	sdk "github.com/coder/acp-go-sdk"
)

// prompt is called with a.mu held, and lets go of it while it works.
func (a *agent) prompt(ctx context.Context, params json.RawMessage) (any, error) {
	var p struct{ Prompt []struct{ Text string } }
	if a.cancel != nil {
		return nil, errors.New("a prompt is already running")
	}
	history, err := os.ReadFile(a.id)
	if err = errors.Join(err, json.Unmarshal(params, &p)); err != nil {
		return nil, err
	}
	words := p.Prompt[0].Text
	if err := os.WriteFile(a.id, fmt.Appendf(history, "%s;", words), 0o600); err != nil {
		return nil, err
	}
	turn, cancel := context.WithCancel(ctx)
	a.cancel = cancel
	settings := a.mode + " " + a.model
	a.mu.Unlock()
	err = a.obey(ctx, turn.Done(), words, settings, string(history))
	a.mu.Lock()
	if a.cancel = nil; turn.Err() != nil {
		return object{"stopReason": "cancelled"}, nil
	}
	cancel()
	return object{"stopReason": "end_turn"}, err
}

func (a *agent) obey(ctx context.Context, cancelled <-chan struct{}, words, settings, history string) error {
	order, rest, _ := strings.Cut(words, " ")
	count, _ := strconv.Atoi(rest)
	switch order {
	case "history":
		a.say(ctx, "history: "+history)
	case "settings":
		a.say(ctx, "settings: "+settings)
	case "run":
		out, _ := exec.Command("/bin/sh", "-c", rest).CombinedOutput()
		a.say(ctx, "ran: "+string(out))
	case "work":
		a.say(ctx, "Working.")
		<-cancelled
	case "deaf":
		a.say(ctx, "Not listening.")
		<-ctx.Done()
	case "die":
		a.say(ctx, rest)
		fmt.Fprintln(os.Stderr, "out of cheese")
		os.Exit(3)
	case "fail":
		return sdk.NewRequestError(-32603, "the quota is used up", nil)
	case "write":
		return a.write(ctx, rest)
	case "execute": // the request names only the call, which was announced before
		a.update(ctx, object{"sessionUpdate": "tool_call", "toolCallId": "e", "title": "Build it", "kind": "execute", "rawInput": object{"command": rest}})
		_, err := sdk.SendRequest[json.RawMessage](a.conn, ctx, "session/request_permission", object{
			"sessionId": a.id, "toolCall": object{"toolCallId": "e"}, "options": []object{{"optionId": "yes", "name": "Yes", "kind": "allow_once"}},
		})
		return err
	case "send": // a method, and its params
		method, params, _ := strings.Cut(rest, " ")
		result, err := sdk.SendRequest[json.RawMessage](a.conn, ctx, method, json.RawMessage(params))
		a.say(ctx, fmt.Sprintf("got: %s %v", result, err))
	case "busy":
		for _, status := range []string{"pending", "completed"} {
			a.update(ctx, object{"sessionUpdate": "plan", "entries": []object{{"content": "Read it all", "status": status, "priority": "high"}}})
		}
		a.update(ctx, object{"sessionUpdate": "agent_thought_chunk", "content": object{"type": "text", "text": "Hmm."}})
		a.update(ctx, object{"sessionUpdate": "from_the_future", "content": 7})
		for i := range count {
			id := strconv.Itoa(i)
			a.update(ctx, object{"sessionUpdate": "tool_call", "toolCallId": id, "title": "__" + id + "__.py", "kind": "read"})
			a.update(ctx, object{"sessionUpdate": "tool_call_update", "toolCallId": id, "content": []object{}, "status": "completed"})
		}
		a.say(ctx, "All read.")
	case "flood":
		for i := range count {
			a.say(ctx, fmt.Sprintf("Update number %d. ", i))
		}
	case "clock": // the time, now and then
		for range count {
			time.Sleep(10 * time.Millisecond)
			a.say(ctx, fmt.Sprint(" ", time.Now().UnixNano()))
		}
	default:
		a.say(ctx, "agent heard: "+words)
	}
	return nil
}

func (a *agent) write(ctx context.Context, name string) error {
	a.update(ctx, object{"sessionUpdate": "tool_call", "toolCallId": "w", "title": "Write " + name, "kind": "edit"})
	response, err := sdk.SendRequest[sdk.RequestPermissionResponse](a.conn, ctx, "session/request_permission", object{
		"sessionId": a.id,
		"toolCall":  object{"toolCallId": "w", "content": []object{{"type": "diff", "path": name, "oldText": nil, "newText": "written\n"}}},
		"options": []object{
			{"optionId": "never", "name": "Never", "kind": "reject_always"},
			{"optionId": "no", "name": "No", "kind": "reject_once"},
			{"optionId": "yes", "name": "Allow once", "kind": "allow_once"},
		},
	})
	if err != nil {
		return err
	}
	status, outcome := "failed", "cancelled"
	if selected := response.Outcome.Selected; selected != nil {
		outcome = string(selected.OptionId)
	}
	if outcome == "yes" {
		status, err = "completed", os.WriteFile(name, []byte("written\n"), 0o600)
	}
	a.update(ctx, object{"sessionUpdate": "tool_call_update", "toolCallId": "w", "status": status})
	a.say(ctx, "outcome: "+outcome)
	return err
}

func (a *agent) say(ctx context.Context, text string) {
	a.update(ctx, object{"sessionUpdate": "agent_message_chunk", "content": object{"type": "text", "text": text}})
}

func (a *agent) update(ctx context.Context, update object) {
	_ = a.conn.SendNotification(ctx, "session/update", object{"sessionId": a.id, "update": update}) // the client may have gone
}
