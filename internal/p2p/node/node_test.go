package node

import (
	"bytes"
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/p2p/protocol/circuitv2/relay"

	"claw/e2e/rig"
	"claw/internal/companion"
	"claw/internal/p2p"
)

// The test binary is its own companion.
func TestMain(m *testing.M) {
	if companion.Started() {
		companion.Main(Serve)
	}
	m.Run()
}

func random(size int) []byte {
	data := make([]byte, size)
	rand.Read(data)
	return data
}

// An end is a companion as claw sees it. It listens nowhere, so only a relay reaches it.
type end struct {
	*companion.Link
	id        string
	strangers *sync.Map // the ids that it does not trust
}

func newEnd(t *testing.T, key []byte, relays []string, handler http.HandlerFunc) end {
	links := make(chan *companion.Link, 1)
	var running sync.WaitGroup
	running.Go(func() {
		defer close(links)
		_ = companion.Run(t.Context(), filepath.Base(os.Args[0]), func(ctx context.Context, link *companion.Link) error {
			links <- link
			<-ctx.Done()
			return nil
		})
	})
	t.Cleanup(running.Wait)
	near := <-links
	near.Mux.HandleFunc(p2p.Path, handler)
	strangers := new(sync.Map)
	p2p.Trusts.Handle(near, func(_ context.Context, id string) (bool, error) {
		_, stranger := strangers.Load(id)
		return !stranger, nil
	})
	near.Serve()
	state, err := p2p.Start.Do(t.Context(), near, p2p.Identity{Key: key, Relays: relays})
	rig.Must(t, err)
	_, err = p2p.Listen.Do(t.Context(), near, p2p.Listening{})
	rig.Must(t, err)
	return end{near, state.ID, strangers}
}

func (e end) await(t *testing.T, what string, done func(p2p.State) bool) {
	rig.Eventually(t, what, func() bool {
		state, err := p2p.Look.Do(t.Context(), e.Link, companion.None{})
		return err == nil && done(state)
	})
}

func reserved(s p2p.State) bool { return len(s.RelayAddrs) > 0 }

func (e end) post(t *testing.T, to end, body []byte) []byte {
	request, err := http.NewRequestWithContext(rig.Context(t), http.MethodPost, companion.Origin+p2p.Path, bytes.NewReader(body))
	rig.Must(t, err)
	request.Header.Set(p2p.PeerHeader, to.id)
	response, err := e.RoundTrip(request)
	rig.Must(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	rig.Must(t, err)
	return answer
}

func TestARequestOutlivesARelaysLimitsOnTimeAndBytes(t *testing.T) {
	const limit = time.Second
	host, err := newHost(random(32))
	rig.Must(t, err)
	defer host.Close()
	rig.Must(t, listenOn(host, []string{"/ip4/127.0.0.1/tcp/0"}))
	_, err = relay.New(host, relay.WithLimit(&relay.RelayLimit{Duration: limit, Data: 128 << 10}))
	rig.Must(t, err)
	relays := withID(host.Addrs(), host.ID())

	var calls atomic.Int32
	caller := newEnd(t, random(32), relays, http.NotFound)
	callee := newEnd(t, random(32), relays, func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		body, _ := io.ReadAll(r.Body)
		time.Sleep(2 * limit)
		_, _ = w.Write(append(body, r.Header.Get(p2p.PeerHeader)...))
	})
	callee.await(t, "the relay holds a place", reserved)
	body := random(1 << 20)
	if answer := caller.post(t, callee, body); !bytes.Equal(answer, append(body, caller.id...)) || calls.Load() != 1 {
		t.Fatalf("%d bytes came back, from %d calls: %.100q", len(answer), calls.Load(), answer)
	}
}

func TestARelayServesOnlyItsPeersAndIsUsedAgainAfterARestart(t *testing.T) {
	keys := [][]byte{random(32), random(32)}
	given := Relay{Key: filepath.Join(t.TempDir(), "relay.key"), Listen: []string{"/ip4/127.0.0.1/tcp/" + strconv.Itoa(rig.FreePort(t))}}
	given.Peers = []string{newEnd(t, keys[0], nil, http.NotFound).id, p2p.Peer{ID: newEnd(t, keys[1], nil, http.NotFound).id}.Payload()}
	start := func() (relays []string, stop func()) {
		ctx, cancel := context.WithCancel(t.Context())
		var printed rig.Output
		var running sync.WaitGroup
		running.Go(func() { _ = given.Serve(ctx, &printed) })
		rig.Eventually(t, "the relay runs", func() bool { return printed.String() != "" })
		return strings.Fields(printed.String()), func() { cancel(); running.Wait() }
	}
	relays, stop := start()
	hello := func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") }
	caller, callee, stranger := newEnd(t, keys[0], relays, hello), newEnd(t, keys[1], relays, hello), newEnd(t, random(32), relays, hello)
	callee.await(t, "the relay holds a place", reserved)
	rig.Contains(t, string(caller.post(t, callee, nil)), "hello")
	rig.Contains(t, string(stranger.post(t, callee, nil)), "PERMISSION_DENIED")
	stranger.await(t, "the refusal shows", func(s p2p.State) bool { return strings.Contains(s.Problem, "PERMISSION_DENIED") })

	stop()
	callee.await(t, "the place is lost", func(s p2p.State) bool { return !reserved(s) })
	_, stop = start()
	defer stop()
	callee.await(t, "the relay holds a place again", reserved)
	rig.Contains(t, string(caller.post(t, callee, nil)), "hello")
}

func TestAStrangerCannotTakeThePlacesOfTrustedPeers(t *testing.T) {
	callee := newEnd(t, random(32), nil, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })
	state, err := p2p.Listen.Do(t.Context(), callee.Link, p2p.Listening{Addrs: []string{"/ip4/127.0.0.1/tcp/0"}})
	rig.Must(t, err)
	dial := func() *node {
		n, err := start(t.Context(), p2p.Identity{Key: random(32)})
		rig.Must(t, err)
		t.Cleanup(func() { _ = n.Close() })
		_, err = n.reach(t.Context(), state.Peer)
		rig.Must(t, err)
		return n
	}
	stranger, trusted := dial(), dial()
	callee.strangers.Store(stranger.ID().String(), true)
	id := stranger.Network().Peers()[0]
	for i := range maxPieced {
		_, _ = stranger.exchange(t.Context(), id, piece{Conn: strconv.Itoa(i), Data: []byte("P")})
	}
	conn := trusted.dialInPieces(id)
	defer conn.Close()
	_, _ = io.WriteString(conn, "POST /a2a HTTP/1.1\r\nHost: claw\r\n\r\n")
	answer, _ := io.ReadAll(conn)
	rig.Contains(t, string(answer), "hello")
}
