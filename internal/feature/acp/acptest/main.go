// Acptest is a stand-in coding agent for tests. It reads and writes through the
// protocol's Go SDK, so it refuses what that refuses. A prompt's first word says what it does: see obey.
//
// Sessions are files in the folder that it runs in, each locked while a process has it.
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"sync"

	sdk "github.com/coder/acp-go-sdk"
	"github.com/gofrs/flock"
)

type object = map[string]any

type agent struct {
	// quirk is "older" (modes and models that are no config options), "forgetful", "login", "mute", "noisy" or "lingering" (it never answers a close).
	quirk string
	conn  *sdk.Connection

	mu          sync.Mutex
	loggedIn    bool
	id          string
	lock        *flock.Flock
	mode, model string
	cancel      context.CancelFunc
}

func main() {
	flag.Parse()
	a := &agent{quirk: flag.Arg(0), mode: "build", model: "default[]"}
	switch a.quirk {
	case "mute":
		fmt.Println("Press Enter to accept the terms")
	case "noisy":
		fmt.Print("Welcome!\n{\"level\":\"info\"}\n\x1b[0m")
	}
	a.mu.Lock()
	a.conn = sdk.NewConnection(a.handle, os.Stdout, os.Stdin)
	a.mu.Unlock()
	<-a.conn.Done()
}

// valid decodes params into one of the SDK's types, and has that check them.
func valid[T any, P interface {
	*T
	Validate() error
}](params json.RawMessage) (value T, err error) {
	if err = json.Unmarshal(params, &value); err == nil {
		err = P(&value).Validate()
	}
	return value, err
}

func (a *agent) handle(ctx context.Context, method string, params json.RawMessage) (any, *sdk.RequestError) {
	if a.quirk == "mute" || method == "session/close" {
		<-ctx.Done()
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	result, err := a.answer(ctx, method, params)
	if refusal, ok := errors.AsType[*sdk.RequestError](err); ok {
		return nil, refusal
	} else if err != nil {
		return nil, sdk.NewInvalidParams(err.Error())
	}
	return result, nil
}

func (a *agent) answer(ctx context.Context, method string, params json.RawMessage) (any, error) {
	var p struct{ SessionID, MethodID, ConfigID, Value, ModeID, ModelID string }
	if err := json.Unmarshal(params, &p); err != nil {
		return nil, err
	}
	switch {
	case method == "initialize":
		_, err := valid[sdk.InitializeRequest](params)
		can := object{"loadSession": a.quirk != "forgetful"}
		if a.quirk == "lingering" {
			can["sessionCapabilities"] = object{"close": object{}}
		}
		return object{"protocolVersion": 1, "authMethods": []object{{"id": "key", "name": "Key"}}, "agentCapabilities": can}, err
	case method == "authenticate":
		a.loggedIn = p.MethodID == "key"
		return object{}, nil
	case a.quirk == "login" && !a.loggedIn:
		return nil, sdk.NewAuthRequired(nil)
	case method == "session/new":
		if _, err := valid[sdk.NewSessionRequest](params); err != nil {
			return nil, err
		}
		id := "session-" + rand.Text()
		return a.open(ctx, id, os.WriteFile(id, nil, 0o600))
	case method == "session/load":
		_, err := valid[sdk.LoadSessionRequest](params)
		return a.open(ctx, p.SessionID, err)
	case p.SessionID != a.id:
		return nil, errors.New("no such session")
	case method == "session/prompt":
		if _, err := valid[sdk.PromptRequest](params); err != nil {
			return nil, err
		}
		return a.prompt(ctx, params)
	case method == "session/cancel" && a.cancel != nil:
		a.cancel()
		return nil, nil
	case method == "session/set_config_option" && a.quirk != "older":
		return a.choose(map[string]string{"style": "mode", "model": "model"}[p.ConfigID], p.Value)
	case method == "session/set_mode" && a.quirk == "older":
		return a.choose("mode", p.ModeID)
	case method == "session/set_model" && a.quirk == "older":
		return a.choose("model", p.ModelID)
	}
	return nil, sdk.NewMethodNotFound(method)
}

func (a *agent) open(ctx context.Context, id string, err error) (any, error) {
	history, unread := os.ReadFile(id)
	if err != nil || unread != nil {
		return nil, errors.Join(err, unread)
	}
	a.id, a.lock = id, flock.New(id+".lock")
	if free, _ := a.lock.TryLock(); !free {
		return nil, errors.New("another process has this session")
	}
	if len(history) > 0 {
		a.say(ctx, "REPLAYED "+string(history))
	}
	opened := a.offer()
	opened["sessionId"] = id
	return opened, nil
}

func choices(kind string) []string {
	if kind == "mode" {
		return []string{"build", "plan", "yolo"}
	}
	return []string{"default[]", "claude-opus-4-6[thinking=true,context=200k,effort=high,fast=false]", "composer-2.5[fast=true]"}
}

func (a *agent) choose(kind, value string) (any, error) {
	if !slices.Contains(choices(kind), value) {
		return nil, errors.New("no such " + kind)
	} else if kind == "mode" {
		a.mode = value
	} else {
		a.model = value
	}
	if a.quirk == "older" {
		return object{}, nil
	}
	return a.offer(), nil
}

func (a *agent) offer() object {
	list := func(kind, key string) (all []object) {
		for _, id := range choices(kind) {
			all = append(all, object{key: id, "name": ""})
		}
		return all
	}
	if a.quirk == "older" {
		return object{
			"modes":  object{"currentModeId": a.mode, "availableModes": list("mode", "id")},
			"models": object{"currentModelId": a.model, "availableModels": list("model", "modelId")},
		}
	}
	return object{"configOptions": []object{
		{"id": "verbose", "type": "boolean", "currentValue": true},
		{"id": "style", "category": "mode", "type": "select", "currentValue": a.mode, "options": list("mode", "value")},
		{"id": "model", "type": "select", "currentValue": a.model, "options": []object{{"group": "all", "name": "All", "options": list("model", "value")}}},
	}}
}
