package gateway

import (
	"maps"
	"slices"
	"sync"
	"time"

	"claw/internal/chat"
	"claw/internal/store"
)

// presence knows which of the Hosts' chats have a client at another gateway.
// It may lag by a moment, which only leaves a reply waiting for that client's return.
type presence struct {
	g       *Gateway
	reports store.Topic[attendance]

	mu       sync.Mutex
	here     map[chat.Address]bool
	there    map[chat.Address][]string // the gateways that hold it
	checking bool
}

type attendance struct {
	Gateway    string
	Came, Left []chat.Address
	// Ask has every gateway report all its clients again.
	Ask bool
}

func newPresence(g *Gateway) *presence {
	p := &presence{g: g, reports: store.NewTopic[attendance](g.DB, "presence"), here: map[chat.Address]bool{}, there: map[chat.Address][]string{}}
	p.reports.Subscribe(p.hear)
	return p
}

func (p *presence) hear(a attendance) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, address := range slices.Concat(a.Left, a.Came) {
		p.there[address] = slices.DeleteFunc(p.there[address], func(id string) bool { return id == a.Gateway })
		if len(p.there[address]) == 0 {
			delete(p.there, address)
		}
	}
	for _, address := range a.Came {
		p.there[address] = append(p.there[address], a.Gateway)
	}
	if a.Ask && len(p.here) > 0 {
		p.reports.Broadcast(attendance{Gateway: p.g.DB.Self(), Came: slices.Collect(maps.Keys(p.here))})
	}
}

// ask starts afresh, as after a gateway has died.
func (p *presence) ask() {
	p.mu.Lock()
	clear(p.there)
	p.mu.Unlock()
	p.reports.Broadcast(attendance{Gateway: p.g.DB.Self(), Ask: true})
}

func (p *presence) elsewhere(address chat.Address) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.there[address]) > 0
}

func (p *presence) arrive(address chat.Address) {
	if !p.g.DB.Postgres() {
		return
	}
	p.mu.Lock()
	known := p.here[address]
	p.here[address] = true
	if !p.checking {
		p.checking = true
		time.AfterFunc(time.Second, p.check)
	}
	p.mu.Unlock()
	if !known {
		p.reports.Broadcast(attendance{Gateway: p.g.DB.Self(), Came: []chat.Address{address}})
	}
}

// check reports the clients that have left, for as long as any is here.
func (p *presence) check() {
	p.mu.Lock()
	here := slices.Collect(maps.Keys(p.here))
	p.mu.Unlock()
	left := slices.DeleteFunc(here, func(address chat.Address) bool { return p.g.link(address.Channel).reaches(address.Chat) })

	p.mu.Lock()
	for _, address := range left {
		delete(p.here, address)
	}
	p.checking = len(p.here) > 0 && p.g.work.Err() == nil
	if p.checking {
		time.AfterFunc(time.Second, p.check)
	}
	p.mu.Unlock()
	if len(left) > 0 {
		p.reports.Broadcast(attendance{Gateway: p.g.DB.Self(), Left: left})
	}
}
