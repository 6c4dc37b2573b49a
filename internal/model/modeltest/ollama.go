package modeltest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"claw/internal/chat"
	"claw/internal/model"
)

// ollama is Ollama's own API. It refuses a request that the real one might silently cut.
type ollama struct{ openAI }

// Installed sets the models that the stand-in lists as an Ollama, newest first.
// One with "embed" in its name cannot chat, one with "notools" takes no tools,
// and one with "vision" sees. An Ollama with installed models asks for no key.
func Installed(names ...string) Option {
	return func(s *Server) { s.installed, s.key = names, "" }
}

func (ollama) unpaired(id string) string { return "no tool message for the call " + id }

func (ollama) overflow(tokens, window int) string {
	return fmt.Sprintf("request (%d tokens) exceeds the available context size (%d tokens), try increasing it", tokens, window)
}

func (ollama) failure(_ int, message string) any { return object{"error": message} }

func (ollama) decode(x *exchange) error {
	var body struct {
		Model           string
		Stream          bool
		Truncate, Shift *bool
		Tools           []functionTool
		Options         struct {
			Window    int `json:"num_ctx"`
			MaxTokens int `json:"num_predict"`
		}
		Messages []struct {
			Role, Content, Thinking string
			Images                  [][]byte
			Tool                    string `json:"tool_name"`
			CallID                  string `json:"tool_call_id"`
			Calls                   []struct {
				ID       string
				Function struct {
					Name      string
					Arguments json.RawMessage
				}
			} `json:"tool_calls"`
		}
	}
	if err := strictly(x.Body, &body); err != nil {
		return err
	}
	if body.Truncate == nil || *body.Truncate || body.Shift == nil || *body.Shift {
		return refuse("truncate and shift must be false")
	}
	if len(body.Tools) > 0 && strings.Contains(body.Model, "notools") {
		return refuse("registry.ollama.ai/library/%s does not support tools", body.Model)
	}
	x.Model, x.MaxTokens, x.window = body.Model, body.Options.MaxTokens, min(x.window, cmp.Or(body.Options.Window, 4096))
	for _, tool := range body.Tools {
		x.Tools = append(x.Tools, tool.Function.Name)
	}
	for _, wire := range body.Messages {
		m := Message{Role: model.Role(wire.Role), Text: wire.Content, Reasoning: wire.Thinking}
		for _, data := range wire.Images {
			m.Images = append(m.Images, model.Image{MIME: http.DetectContentType(data), Data: data})
		}
		for _, call := range wire.Calls {
			m.Calls = append(m.Calls, Call{ID: call.ID, Name: call.Function.Name, Args: string(call.Function.Arguments)})
		}
		switch wire.Role {
		case "system":
			x.System = wire.Content
		case "tool":
			x.add(plainResult(wire.CallID, wire.Content))
		default:
			x.add(m)
		}
	}
	return nil
}

func (o ollama) answer(x *exchange) {
	x.w.Header().Set("Content-Type", "application/x-ndjson")
	r := x.reply
	send := func(line any) { fmt.Fprintf(x.w, "%s\n", encode(line)) }
	if r.Reasoning != "" {
		send(object{"message": object{"role": "assistant", "content": "", "thinking": r.Reasoning}, "done": false})
	}
	for word := range x.words() {
		send(object{"message": object{"role": "assistant", "content": word}, "done": false})
	}
	for _, call := range r.Calls {
		send(object{"message": object{"tool_calls": []object{{"id": call.ID, "function": object{"name": call.Name, "arguments": wholeArgs(call)}}}}, "done": false})
	}
	if x.broke(func() { send(o.failure(0, "an error was encountered while running the model")) }) {
		return
	}
	last := object{"message": object{"role": "assistant", "content": ""}, "done": true, "done_reason": "stop"}
	if r.Truncated {
		last["done_reason"] = "length"
	}
	if u := r.Usage; !r.NoUsage {
		x.server.report(chat.Usage{Input: u.Prompt(), Output: u.Output})
		last["prompt_eval_count"], last["eval_count"] = u.Prompt(), u.Output
	}
	send(last)
}

func (s *Server) ollamaTags(w http.ResponseWriter, _ *http.Request) {
	models := []object{}
	for _, name := range s.installed {
		models = append(models, object{"name": name})
	}
	writeJSON(w, http.StatusOK, object{"models": models})
}

func (s *Server) ollamaShow(w http.ResponseWriter, r *http.Request) {
	var body struct{ Model string }
	if !s.readCall(w, r, ollama{}, &body) {
		return
	}
	can := []string{"completion", "tools"}
	switch {
	case strings.Contains(body.Model, "embed"):
		can = []string{"embedding"}
	case strings.Contains(body.Model, "notools"):
		can = can[:1]
	case strings.Contains(body.Model, "vision"):
		can = append(can, "vision")
	}
	writeJSON(w, http.StatusOK, object{"capabilities": can, "model_info": object{"general.architecture": "llama", "llama.context_length": s.window}})
}

func (s *Server) ollamaEmbeddings(w http.ResponseWriter, r *http.Request) {
	var body embeddingsRequest
	if !s.readCall(w, r, ollama{}, &body) {
		return
	}
	if vectors, count := s.embed(w, ollama{}, body.Model, body.Input, 2048); vectors != nil {
		s.report(chat.Usage{Input: count})
		writeJSON(w, http.StatusOK, object{"embeddings": vectors, "prompt_eval_count": count})
	}
}
