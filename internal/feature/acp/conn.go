package acp

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"sync"
	"sync/atomic"

	"claw/internal/text"
)

const (
	maxLine = 32 << 20
	// maxOpenRequests bounds the agent's requests that wait for an answer.
	maxOpenRequests = 32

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

	outgoing chan object
	lastID   atomic.Int64
	waiting  sync.Map // id → chan message
}

type message struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Method  string          `json:"method"`
	Params  json.RawMessage `json:"params"`
	Result  json.RawMessage `json:"result"`
	Error   *rpcError       `json:"error"`
}

type rpcError struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

func (e *rpcError) Error() string {
	if len(e.Data) <= len("null") {
		return text.Line(e.Message, 500)
	}
	return text.Line(e.Message+" "+string(e.Data), 500)
}

// decode reads a response into result, which may be nil.
func (m message) decode(result any) error {
	if m.Error != nil {
		return m.Error
	}
	if result == nil || m.Result == nil {
		return nil
	}
	return json.Unmarshal(m.Result, result)
}

// read returns at the end of the input.
func (c *conn) read(from io.Reader) error {
	lines, open := bufio.NewScanner(from), make(chan struct{}, maxOpenRequests)
	lines.Buffer(make([]byte, 0, 64<<10), maxLine)
	for lines.Scan() {
		// Noise that lacks a line end runs into the next message.
		line, m := lines.Bytes(), message{}
		start := max(0, bytes.IndexByte(line, '{'))
		if json.Unmarshal(line[start:], &m) != nil || m.Version != "2.0" {
			m, start = message{}, len(line)
		}
		if noise := bytes.TrimSpace(line[:start]); len(noise) > 0 {
			c.onNoise(noise)
		}
		switch {
		case m.Method == "":
			if response, ok := c.waiting.LoadAndDelete(string(m.ID)); ok {
				response.(chan message) <- m
			}
		case m.ID == nil:
			c.onNotice(m.Method, m.Params)
		case len(open) == cap(open):
			c.respond(m.ID, nil, &rpcError{Code: codeInternal, Message: "too many requests are waiting for the user"})
		default:
			open <- struct{}{}
			go func() {
				result, refusal := c.onRequest(m.Method, m.Params)
				<-open
				c.respond(m.ID, result, refusal)
			}()
		}
	}
	if lines.Err() == bufio.ErrTooLong { //nolint:errorlint // it is never wrapped
		return fmt.Errorf("it sent a message larger than %d MiB", maxLine>>20)
	}
	return nil
}

// write runs apart from those who send, since an agent that hangs stops reading.
func (c *conn) write(to io.Writer) {
	for encoder := json.NewEncoder(to); ; {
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
