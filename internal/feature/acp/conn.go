package acp

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"claw/internal/process"
	"claw/internal/text"
)

const (
	maxLine = 32 << 20
	// maxOpenRequests bounds the agent's requests that wait for an answer.
	maxOpenRequests = 32
	// maxOutgoing is how many messages wait for an agent that is not reading.
	maxOutgoing = 64

	codeLoginRequired = -32000
	codeNoSuchMethod  = -32601
	codeInvalidParams = -32602
	codeInternal      = -32603
)

type object = map[string]any

// A conn speaks JSON-RPC, one message a line. It handles notifications as it reads them, so a flood
// slows the agent down where a queue would overflow, and all of a turn's updates come before its end.
type conn struct {
	life context.Context
	// onNotice must not block. onRequest may.
	onNotice  func(method string, params json.RawMessage)
	onRequest func(method string, params json.RawMessage) (result any, refusal *rpcError)
	// onNoise gets what is not JSON-RPC.
	onNoise func([]byte)

	outgoing     chan object
	lastID       atomic.Int64
	openRequests atomic.Int32 // the agent's
	waiting      sync.Map     // id → chan message
	ownMethods   sync.Map     // those that Claw has called
}

type message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Method  string          `json:"method"`
	Params  json.RawMessage `json:"params"`
	Result  json.RawMessage `json:"result"`
	Error   json.RawMessage `json:"error"`
}

type rpcError struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

func (e *rpcError) Error() string {
	said := e.Message
	if !isEmptyJSON(e.Data) {
		said += " " + string(e.Data)
	}
	return text.Line(said, 500)
}

func isEmptyJSON(raw []byte) bool {
	return slices.Contains([]string{"", "null", "{}", "[]", `""`}, string(raw))
}

// decode reads a response into result, which may be nil.
func (m message) decode(result any) error {
	if m.Error != nil && string(m.Error) != "null" {
		refusal := new(rpcError)
		if json.Unmarshal(m.Error, refusal) != nil { // malformed, it still ends its request
			refusal = &rpcError{Data: m.Error}
		}
		return refusal
	}
	if result == nil || m.Result == nil {
		return nil
	}
	return json.Unmarshal(m.Result, result)
}

// read returns at the end of the input.
func (c *conn) read(from io.Reader) error {
	return process.ReadMessages(from, maxLine, c.take, c.onNoise)
}

// take handles a JSON object, and reports whether it is a message.
func (c *conn) take(object []byte) bool {
	var m message
	if json.Unmarshal(object, &m) != nil || m.Version != "2.0" {
		return false
	}
	switch _, logged := c.ownMethods.Load(m.Method); {
	case logged: // a refusal would be logged too, and pass for the agent's answer
		return false
	case m.Method == "":
		if response, ok := c.waiting.LoadAndDelete(string(m.ID)); ok {
			response.(chan message) <- m
		}
	case m.ID == nil:
		c.onNotice(m.Method, m.Params)
	case c.openRequests.Load() == maxOpenRequests:
		c.respond(m.ID, nil, &rpcError{Code: codeInternal, Message: "too many requests are waiting for the user"})
	default:
		c.openRequests.Add(1)
		go func() {
			defer c.openRequests.Add(-1) // only then, or an agent that reads no answers could pile up goroutines
			result, refusal := c.onRequest(m.Method, m.Params)
			c.respond(m.ID, result, refusal)
		}()
	}
	return true
}

// write runs apart from those who send, since an agent that hangs stops reading.
func (c *conn) write(to io.Writer) {
	encoder := json.NewEncoder(to)
	for {
		select {
		case m := <-c.outgoing:
			m["jsonrpc"] = "2.0"
			_ = encoder.Encode(m) // the reader learns of the agent's end
		case <-c.life.Done():
			return
		}
	}
}

func (c *conn) send(ctx context.Context, m object) {
	select {
	case c.outgoing <- m:
	case <-ctx.Done():
	case <-c.life.Done():
	}
}

func (c *conn) respond(id json.RawMessage, result any, refusal *rpcError) {
	if refusal != nil {
		c.send(c.life, object{"id": id, "error": refusal})
	} else {
		c.send(c.life, object{"id": id, "result": result})
	}
}

// begin sends a request, and returns where its response will come.
func (c *conn) begin(ctx context.Context, method string, params object) <-chan message {
	id, response := c.lastID.Add(1), make(chan message, 1)
	c.waiting.Store(strconv.FormatInt(id, 10), response)
	c.ownMethods.Store(method, true)
	c.send(ctx, object{"id": id, "method": method, "params": params})
	return response
}

// call sends a request and waits for its result.
func (c *conn) call(ctx context.Context, method string, params object, result any) error {
	select {
	case response := <-c.begin(ctx, method, params):
		return response.decode(result)
	case <-ctx.Done():
	case <-c.life.Done():
	}
	return cmp.Or(context.Cause(ctx), context.Cause(c.life))
}
