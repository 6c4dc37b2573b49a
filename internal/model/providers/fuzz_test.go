package providers_test

import (
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"claw/internal/model"
	"claw/internal/model/modeltest"
	"claw/internal/model/wire"
	"claw/internal/text"
)

// An exchange is a status and a body that a server of the API with this index might send.
type exchange struct {
	api    uint8
	status uint16
	body   string
}

// samples reads testdata/API.txt: answers and refusals, each after a line that holds "== " and its status.
func samples(t testing.TB) (all []exchange) {
	for i, api := range modeltest.APIs() {
		file, err := os.ReadFile(filepath.Join("testdata", api+".txt"))
		must(t, err)
		for _, sample := range strings.Split(text.Decode(file), "== ")[1:] {
			heading, body, _ := strings.Cut(sample, "\n")
			status, err := strconv.Atoi(strings.Fields(heading)[0])
			must(t, err)
			all = append(all, exchange{uint8(i), uint16(status), body})
		}
	}
	return all
}

// FuzzStream gives each API's reader whatever a server might send.
func FuzzStream(f *testing.F) {
	for _, x := range samples(f) {
		f.Add(x.api, x.status, x.body)
	}
	f.Fuzz(func(t *testing.T, api uint8, status uint16, body string) { exchange{api, status, body}.check(t) })
}

// FuzzEventOrder sends an API's own events in any order and number, which changing bytes rarely does.
func FuzzEventOrder(f *testing.F) {
	events := make([][]string, len(modeltest.APIs()))
	for _, x := range samples(f) {
		var picks []byte
		for line := range strings.Lines(x.body) {
			picks = append(picks, byte(len(events[x.api])))
			events[x.api] = append(events[x.api], line)
		}
		f.Add(x.api, picks)
	}
	f.Fuzz(func(t *testing.T, api uint8, picks []byte) {
		own := events[int(api)%len(events)]
		var body strings.Builder
		for _, pick := range picks {
			body.WriteString(own[int(pick)%len(own)])
		}
		exchange{api, http.StatusOK, body.String()}.check(t)
	})
}

func TestAnAnswerThatRepeatsItsEventsWithoutEndStaysWithinItsLimits(t *testing.T) {
	for _, x := range samples(t) {
		lines := slices.Collect(strings.Lines(x.body))
		x.body = strings.Repeat(strings.Join(lines[:len(lines)-1], ""), wire.MaxParts) + x.body
		x.check(t)
	}
}

// check wants an error fit for a person, or a message that can be stored and sent back.
func (x exchange) check(t *testing.T) {
	apis := modeltest.APIs()
	p := raw(t, apis[int(x.api)%len(apis)], "m", func(request []byte) (int, string) {
		if !json.Valid(request) || !utf8.Valid(request) {
			t.Fatalf("sent %q", request)
		}
		return int(x.status), x.body
	})
	resp, streamed, err := ask(t, p, user("hi"))
	if u := resp.Usage.Plus(resp.Usage); min(u.Input, u.CacheRead, u.CacheWrite, u.Output, u.Prompt()) < 0 {
		t.Fatalf("usage %+v would be a refund", resp.Usage)
	}
	if err != nil {
		e := failure(t, err)
		if e.Message != text.Line(e.Message, 600) || e.RetryAfter < 0 || e.Window < 0 || resp.Message != nil {
			t.Fatalf("%+v", *e)
		}
		return
	}
	m := resp.Message
	if !strings.HasSuffix(streamed, m.Text) || len(m.Calls) > wire.MaxCalls {
		t.Fatalf("streamed %q, then %+v", streamed, m)
	}
	stored, err := json.Marshal(m)
	if err != nil || !utf8.Valid(stored) {
		t.Fatalf("stored as %q: %v", stored, err)
	}
	loaded := new(model.Message)
	must(t, json.Unmarshal(stored, loaded))
	_, _, err = ask(t, p, user("hi"), loaded, results(loaded, "done"), user("and?"))
	must(t, err)
}
