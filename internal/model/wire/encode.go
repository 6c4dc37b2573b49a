package wire

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"claw/internal/model"
)

// An Object is a JSON object. Its keys are written in order, so equal objects give equal bytes.
type Object = map[string]any

// JSON encodes a value that is made of strings, numbers and valid JSON, so cannot fail.
func JSON(v any) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(err)
	}
	return out.Bytes()[:out.Len()-1]
}

// Args is a call's arguments as an object that any server can parse: "{}" if the model wrote none such.
func Args(call model.Call) json.RawMessage { return object(call.Args, `{}`) }

// Schema is a tool's parameters, or the schema of none.
func Schema(tool model.Tool) json.RawMessage {
	return object(string(tool.Schema), `{"type":"object","properties":{}}`)
}

func object(source, otherwise string) json.RawMessage {
	raw := bytes.TrimSpace([]byte(source))
	if !json.Valid(raw) || raw[0] != '{' {
		return json.RawMessage(otherwise)
	}
	if utf8.Valid(raw) && !strings.Contains(source, `\ud`) && !strings.Contains(source, `\uD`) {
		return raw
	}
	// Go reads half a surrogate pair, but the servers do not.
	var fields Object
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	_ = decoder.Decode(&fields) // it is valid
	return JSON(fields)
}

// ResultText is a result for an API that has no flag for a failure.
func ResultText(result model.Result) string {
	if result.Failed {
		return "Error: " + result.Text
	}
	return result.Text
}

// DataURL is an image as OpenAI's APIs take it.
func DataURL(image model.Image) string {
	return "data:" + image.MIME + ";base64," + base64.StdEncoding.EncodeToString(image.Data)
}

// maxHeads bounds the kinds of system text and tool list that an Encoder keeps.
const maxHeads = 256

// An Encoder writes the requests of one provider. It encodes each message, and
// each system text with its tools, only once.
type Encoder struct {
	// List is the field that holds the conversation.
	List string
	// Head returns the fields that come before List, and List's first item, or nil.
	Head func(system string, tools []model.Tool) (fields, first Object)
	// Items returns a repaired message as one or more items of List.
	Items func(*model.Message) []any
	// Last, if set, stands in for Items for the last message.
	Last func(*model.Message) []any

	mu    sync.Mutex
	heads map[headKey]head
}

type headKey struct {
	system string
	tools  int
}

type head struct {
	tools   []model.Tool
	encoded []byte
}

// Body encodes a request. tail holds the fields that may differ each time, at least one.
func (e *Encoder) Body(req *model.Request, tail Object) Body {
	body := append(make(Body, 0, len(req.Messages)+3), e.head(req))
	encode := func(m *model.Message) []byte { return items(e.Items(m)) }
	for i, m := range req.Messages {
		if e.Last != nil && i == len(req.Messages)-1 {
			body = append(body, items(e.Last(m)))
		} else {
			body = append(body, m.Encoded(e, encode))
		}
	}
	if bytes.HasSuffix(body[0], []byte("[")) {
		body[1] = body[1][1:]
	}
	return append(body, []byte("],"), JSON(tail)[1:])
}

// items encodes a list's items, each after a comma.
func items(list []any) []byte {
	encoded := JSON(list)
	encoded[0] = ','
	return encoded[:len(encoded)-1]
}

func (e *Encoder) head(req *model.Request) []byte {
	key := headKey{req.System, len(req.Tools)}
	e.mu.Lock()
	defer e.mu.Unlock()
	if kept, ok := e.heads[key]; ok && slices.EqualFunc(kept.tools, req.Tools, sameTool) {
		return kept.encoded
	}
	fields, first := e.Head(strings.TrimSpace(req.System), req.Tools)
	encoded := JSON(fields)
	if encoded = encoded[:len(encoded)-1]; len(fields) > 0 {
		encoded = append(encoded, ',')
	}
	encoded = append(encoded, `"`+e.List+`":[`...)
	if first != nil {
		encoded = append(encoded, JSON(first)...)
	}
	if e.heads == nil || len(e.heads) == maxHeads {
		e.heads = map[headKey]head{}
	}
	e.heads[key] = head{slices.Clone(req.Tools), encoded}
	return encoded
}

func sameTool(a, b model.Tool) bool {
	return a.Name == b.Name && a.Description == b.Description && bytes.Equal(a.Schema, b.Schema)
}

// A Body is a request in pieces, which are sent without being joined.
type Body [][]byte

func (b Body) size() (n int64) {
	for _, piece := range b {
		n += int64(len(piece))
	}
	return n
}

func (b Body) open() io.ReadCloser { return &bodyReader{rest: b} }

type bodyReader struct {
	rest Body
	at   int // in rest[0]
}

func (r *bodyReader) Read(p []byte) (n int, err error) {
	for n < len(p) && len(r.rest) > 0 {
		copied := copy(p[n:], r.rest[0][r.at:])
		n += copied
		if r.at += copied; r.at == len(r.rest[0]) {
			r.rest, r.at = r.rest[1:], 0
		}
	}
	if len(r.rest) == 0 {
		err = io.EOF
	}
	return n, err
}

func (*bodyReader) Close() error { return nil }

// NoSignature is what Gemini takes in place of a thought signature, on a call that it did not make.
const NoSignature = "skip_thought_signature_validator"

// CacheKey is the request's cache key in a form that is short and names no chat.
func CacheKey(req *model.Request) string {
	sum := sha256.Sum256([]byte(req.CacheKey))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}
