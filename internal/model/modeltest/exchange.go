package modeltest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"slices"
	"strings"

	"claw/internal/chat"
)

// An exchange is one request and its reply.
type exchange struct {
	Request
	server *Server
	w      http.ResponseWriter
	http   *http.Request
	window int
	reply  Reply

	prefixes []prefix // of an Anthropic request
}

// prepare fills in what the script left open.
func (x *exchange) prepare() {
	r := &x.reply
	if limit := 4 * x.MaxTokens; len(r.Text) > limit {
		r.Text, r.Truncated = strings.ToValidUTF8(r.Text[:limit], ""), true
	}
	size := len(r.Reasoning) + len(r.Text)
	r.Calls = slices.Clone(r.Calls)
	for i := range r.Calls {
		call := &r.Calls[i]
		call.ID, call.Args = cmp.Or(call.ID, x.newID("call_")), cmp.Or(call.Args, "{}")
		size += len(call.Name) + len(call.Args)
	}
	if r.Usage == (chat.Usage{}) {
		r.Usage = x.Usage
		r.Usage.Output = min(max(tokens(size), 1), x.MaxTokens)
	}
	x.w.Header().Set("Content-Type", "text/event-stream")
}

func (x *exchange) newID(prefix string) (id string) {
	x.server.locked(func() {
		x.server.serial++
		id = fmt.Sprint(prefix, x.server.serial)
	})
	return id
}

// send writes a server-sent event, named after its type if it has one.
func (x *exchange) send(event any) {
	if fields, ok := event.(object); ok && fields["type"] != nil {
		fmt.Fprintf(x.w, "event: %s\n", fields["type"])
	}
	fmt.Fprintf(x.w, "data: %s\n\n", encode(event))
}

func encode(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}

func (x *exchange) flush() { x.w.(http.Flusher).Flush() }

// words yields the reply's text, at the pace that the script set.
func (x *exchange) words() iter.Seq[string] {
	return func(yield func(string) bool) {
		r := x.reply
		if r.Pace == nil && r.Gate == nil {
			if r.Text != "" {
				yield(r.Text)
			}
			return
		}
		for i, word := range strings.SplitAfter(r.Text, " ") {
			x.flush()
			if r.Pace != nil {
				r.Pace(i)
			}
			if r.Gate != nil {
				select {
				case <-r.Gate:
				case <-x.Context.Done():
				}
			}
			if x.Context.Err() != nil {
				panic(http.ErrAbortHandler)
			}
			if word != "" && !yield(word) {
				return
			}
		}
	}
}

// halves parts a call's arguments, as streams do.
func halves(args string) (string, string) {
	runes := []rune(args)
	return string(runes[:len(runes)/2]), string(runes[len(runes)/2:])
}

// broke fails the stream here if the script says so, with overload as the API's report of one.
func (x *exchange) broke(overload func()) bool {
	switch {
	case x.reply.Hang:
		x.flush()
		<-x.Context.Done()
	case x.reply.Break == Cut:
		x.flush()
		panic(http.ErrAbortHandler)
	case x.reply.Break == ErrorEvent:
		overload()
	}
	return x.reply.Hang || x.reply.Break != 0
}
