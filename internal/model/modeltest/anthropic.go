package modeltest

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"claw/internal/chat"
	"claw/internal/model"
)

// anthropic is the Messages API, with its prompt cache and with thinking bound to all that precedes it.
type anthropic struct{}

// The documented rules of the cache. The minimum is that of the current models.
const (
	maxMarks  = 4
	lookBack  = 20
	minCached = 512
	cacheLife = 5 * time.Minute
)

func (anthropic) key(r *http.Request) string { return r.Header.Get("X-Api-Key") }

func (anthropic) unpaired(id string) string {
	return "`tool_use` ids were found without `tool_result` blocks immediately after: " + id
}

func (anthropic) overflow(tokens, window int) string {
	return fmt.Sprintf("prompt is too long: %d tokens > %d maximum", tokens, window)
}

func (anthropic) failure(status int, message string) any {
	kind := map[int]string{
		400: "invalid_request_error", 401: "authentication_error", 402: "billing_error", 403: "permission_error",
		404: "not_found_error", 413: "request_too_large", 429: "rate_limit_error", 529: "overloaded_error",
	}[status]
	return object{"type": "error", "error": object{"type": cmp.Or(kind, "api_error"), "message": message}}
}

type anthropicBlock struct {
	Type      string          `json:"type,omitempty"`
	Text      string          `json:"text,omitempty"`
	Thinking  *string         `json:"thinking,omitempty"`
	Signature string          `json:"signature,omitempty"`
	ID        string          `json:"id,omitempty"`
	Name      string          `json:"name,omitempty"`
	Input     json.RawMessage `json:"input,omitempty"`
	CallID    string          `json:"tool_use_id,omitempty"`
	Content   string          `json:"content,omitempty"`
	Failed    bool            `json:"is_error,omitempty"`
	Source    *struct {
		Type string
		MIME string `json:"media_type"`
		Data []byte
	} `json:"source,omitempty"`
	Description string          `json:"description,omitempty"`
	Schema      json.RawMessage `json:"input_schema,omitempty"`
	Mark        object          `json:"cache_control,omitempty"`
}

// A prefix is a request from its start to the end of one block.
type prefix struct {
	hash   [sha256.Size]byte
	tokens int
	marked bool
}

func (x *exchange) prefix() prefix {
	if len(x.prefixes) == 0 {
		return prefix{hash: sha256.Sum256([]byte(x.Model))}
	}
	return x.prefixes[len(x.prefixes)-1]
}

func (x *exchange) extend(role string, b anthropicBlock) {
	before, marked := x.prefix(), b.Mark != nil
	b.Mark = nil // marks are not compared
	content := encode(b)
	size := tokens(len(content))
	if b.Source != nil {
		size = imageTokens
	}
	x.prefixes = append(x.prefixes, prefix{sha256.Sum256(fmt.Append(before.hash[:], role, string(content))), before.tokens + size, marked})
}

// bind signs thinking, and after the dot the conversation before it.
func (x *exchange) bind(thinking string) string {
	hash := x.prefix().hash
	return fmt.Sprintf("%s.%x", x.sign(thinking), hash[:8])
}

func (a anthropic) decode(x *exchange) error {
	var body struct {
		Model         string
		Stream        bool
		MaxTokens     int    `json:"max_tokens"`
		Mark          object `json:"cache_control"`
		Tools, System []anthropicBlock
		Messages      []struct {
			Role    string
			Content []anthropicBlock
		}
	}
	if err := strictly(x.Body, &body); err != nil {
		return err
	}
	if x.http.Header.Get("Anthropic-Version") == "" {
		return refuse("anthropic-version: header is required")
	}
	if x.http.Header.Get("Anthropic-Workspace-Id") != x.server.workspace {
		return refuse("anthropic-workspace-id is required when authenticating with an identity-linked API key; send the id of the workspace this request acts in.")
	}
	x.Model, x.MaxTokens = body.Model, body.MaxTokens
	for _, tool := range body.Tools {
		x.Tools = append(x.Tools, tool.Name)
		x.extend("tool", tool)
	}
	for _, b := range body.System {
		if strings.TrimSpace(b.Text) == "" {
			return refuse("system: text content blocks must contain non-whitespace text")
		}
		x.System += b.Text
		x.extend("system", b)
	}
	for i, wire := range body.Messages {
		m := Message{Role: model.Role(wire.Role)}
		for j, b := range wire.Content {
			if err := a.block(x, &m, b); err != nil {
				return refuse("messages.%d.content.%d: %w", i, j, err)
			}
			x.extend(wire.Role, b)
		}
		x.add(m)
	}
	if body.Mark != nil && len(x.prefixes) > 0 {
		x.prefixes[len(x.prefixes)-1].marked = true
	}
	return x.readCache()
}

func (anthropic) block(x *exchange, m *Message, b anthropicBlock) error {
	assistant := m.Role == model.Assistant
	switch {
	case b.Type == "text" && strings.TrimSpace(b.Text) == "":
		return refuse("text content blocks must be non-empty")
	case b.Type == "text":
		m.Text += b.Text
	case b.Type == "image" && !assistant && b.Source != nil:
		m.Images = append(m.Images, model.Image{MIME: b.Source.MIME, Data: b.Source.Data})
	case b.Type == "tool_use" && assistant:
		m.Calls = append(m.Calls, Call{ID: b.ID, Name: b.Name, Args: string(b.Input)})
	case b.Type == "tool_result" && !assistant && m.Text == "" && m.Images == nil:
		m.Role, m.Results = model.ToolRole, append(m.Results, model.Result{CallID: b.CallID, Text: b.Content, Failed: b.Failed})
	case b.Type != "thinking" || !assistant || b.Thinking == nil:
		return refuse("this `%s` block is incomplete or not allowed here", b.Type)
	case !strings.HasPrefix(b.Signature, x.sign(*b.Thinking)):
		return refuse("Invalid `signature` in `thinking` block")
	case b.Signature != x.bind(*b.Thinking):
		return refuse("Invalid `signature` in `thinking` block. The block is bound to a different conversation.")
	default:
		m.Reasoning += *b.Thinking
	}
	return nil
}

// readCache splits the request's tokens into those read, written and neither.
func (x *exchange) readCache() error {
	x.server.mu.Lock()
	defer x.server.mu.Unlock()
	marks, cached := 0, 0
	var hit prefix
	for i, p := range x.prefixes {
		if !p.marked {
			continue
		}
		if marks++; marks > maxMarks {
			return refuse("A maximum of %d blocks with cache_control may be provided.", maxMarks)
		}
		if p.tokens >= minCached {
			cached = p.tokens
		}
		for _, earlier := range x.prefixes[max(i-lookBack+1, 0) : i+1] {
			if time.Since(x.server.cache[earlier.hash]) < cacheLife && earlier.tokens > hit.tokens {
				hit = earlier
			}
		}
	}
	x.Usage = chat.Usage{Input: x.prefix().tokens - cached, CacheRead: hit.tokens, CacheWrite: cached - hit.tokens}
	return nil
}

// writeCache runs once the answer begins.
func (x *exchange) writeCache() {
	x.server.mu.Lock()
	defer x.server.mu.Unlock()
	if len(x.server.cache) > 4096 { // keeps the stand-in's own memory flat
		clear(x.server.cache)
	}
	for _, p := range x.prefixes {
		if p.marked && p.tokens >= minCached || p.tokens == x.Usage.CacheRead {
			x.server.cache[p.hash] = time.Now()
		}
	}
}

func (a anthropic) answer(x *exchange) {
	x.writeCache()
	r, index := x.reply, -1
	open := func(block object) {
		index++
		x.send(object{"type": "content_block_start", "index": index, "content_block": block})
	}
	delta := func(kind, field, piece string) {
		x.send(object{"type": "content_block_delta", "index": index, "delta": object{"type": kind, field: piece}})
	}
	stop := func() { x.send(object{"type": "content_block_stop", "index": index}) }
	overload := func() { x.send(a.failure(529, "Overloaded")) }

	u := r.Usage
	if r.NoUsage {
		u = chat.Usage{}
	}
	x.server.report(chat.Usage{Input: u.Input, CacheRead: u.CacheRead, CacheWrite: u.CacheWrite})
	x.send(object{"type": "message_start", "message": object{"role": "assistant", "usage": object{
		"input_tokens": u.Input, "cache_read_input_tokens": u.CacheRead, "cache_creation_input_tokens": u.CacheWrite, "output_tokens": 0,
	}}})
	x.send(object{"type": "ping"})
	if r.Reasoning != "" {
		open(object{"type": "thinking", "thinking": ""})
		delta("thinking_delta", "thinking", r.Reasoning)
		delta("signature_delta", "signature", x.bind(r.Reasoning))
		stop()
	}
	if r.Text != "" {
		open(object{"type": "text", "text": ""})
		for word := range x.words() {
			delta("text_delta", "text", word)
		}
		stop()
	}
	reason := "end_turn"
	for _, call := range r.Calls {
		first, second := halves(call.Args)
		open(object{"type": "tool_use", "id": call.ID, "name": call.Name, "input": object{}})
		delta("input_json_delta", "partial_json", first)
		if x.broke(overload) {
			return
		}
		delta("input_json_delta", "partial_json", second)
		stop()
		reason = "tool_use"
	}
	if x.broke(overload) {
		return
	}
	if r.Truncated {
		reason = "max_tokens"
	}
	x.server.report(chat.Usage{Output: u.Output})
	x.send(object{"type": "message_delta", "delta": object{"stop_reason": reason}, "usage": object{"input_tokens": nil, "output_tokens": u.Output}})
	x.send(object{"type": "message_stop"})
}
