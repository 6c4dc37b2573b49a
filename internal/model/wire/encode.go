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
	return bytes.TrimSuffix(out.Bytes(), []byte("\n"))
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
	Items func(*model.Message) []Object
	// MarkLast has Claude cache the conversation as far as its last item.
	MarkLast bool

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
	head := e.head(req)
	body := append(make(Body, 0, len(req.Messages)+3), head)
	encode := func(m *model.Message) []byte { return commaFirst(e.Items(m)) }
	for i, m := range req.Messages {
		if e.MarkLast && i == len(req.Messages)-1 {
			items := e.Items(m)
			MarkMessageCached(items[len(items)-1])
			body = append(body, commaFirst(items))
		} else {
			body = append(body, m.Encoded(e, encode))
		}
	}
	if bytes.HasSuffix(head, []byte("[")) {
		body[1] = bytes.TrimPrefix(body[1], []byte(","))
	}
	return append(body, []byte("],"), bytes.TrimPrefix(JSON(tail), []byte("{")))
}

// commaFirst encodes a list's items, each after a comma.
func commaFirst(items []Object) []byte {
	encoded := JSON(items)
	encoded[0] = ','
	return bytes.TrimSuffix(encoded, []byte("]"))
}

// head encodes a request as far as its first message.
func (e *Encoder) head(req *model.Request) []byte {
	key := headKey{req.System, len(req.Tools)}
	e.mu.Lock()
	defer e.mu.Unlock()
	if kept, ok := e.heads[key]; ok && slices.EqualFunc(kept.tools, req.Tools, sameTool) {
		return kept.encoded
	}
	fields, first := e.Head(strings.TrimSpace(req.System), req.Tools)
	encoded := bytes.TrimSuffix(JSON(fields), []byte("}"))
	if len(fields) > 0 {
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

// A bodyReader leaves its Body whole, unlike net.Buffers, as a request may be sent twice.
type bodyReader struct {
	rest Body
	at   int // in rest[0]
}

func (r *bodyReader) Read(p []byte) (n int, err error) {
	for n < len(p) && len(r.rest) > 0 {
		copied := copy(p[n:], r.rest[0][r.at:])
		n, r.at = n+copied, r.at+copied
		if r.at == len(r.rest[0]) {
			r.rest, r.at = r.rest[1:], 0
		}
	}
	if len(r.rest) == 0 {
		err = io.EOF
	}
	return n, err
}

func (*bodyReader) Close() error { return nil }

// CacheKey is the request's cache key in a form that is short and names no chat.
func CacheKey(req *model.Request) string {
	sum := sha256.Sum256([]byte(req.CacheKey))
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}
