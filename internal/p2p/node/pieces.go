package node

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"io"
	"net"
	"sync"
	"time"

	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"

	"claw/internal/clock"
)

// Other people's relays cut a circuit after two minutes or 128 KiB, so no
// request or answer could be larger than that. Through them a connection
// travels in numbered pieces, each on a stream of its own. The dialler pushes
// its bytes and pulls the other side's, and after a cut it repeats the piece on
// a new circuit; the other side remembers its last answer, and repeats that.
const (
	piecesProtocol = "/claw/a2a/pieces/1"
	pieceSize      = 16 << 10
	maxPieced      = 512         // connections at once
	piecedIdle     = time.Minute // a task's stream says something every 15 seconds
)

type piece struct {
	Conn   string `json:"conn,omitempty"`
	Pull   bool   `json:"pull,omitempty"`
	Number int    `json:"number,omitempty"` // pushes and pulls are counted apart
	Data   []byte `json:"data,omitempty"`
	End    bool   `json:"end,omitempty"`
}

func readPiece(r io.Reader) (p piece, err error) {
	err = json.NewDecoder(io.LimitReader(r, 2*pieceSize)).Decode(&p)
	return p, err
}

// dialInPieces returns a connection that outlives the circuits under it.
func (n *node) dialInPieces(id peer.ID) net.Conn {
	near, far := net.Pipe()
	name := rand.Text()
	// A pull may wait through any number of cuts, as long as something gets through now and then.
	ctx, giveUp := context.WithCancel(n.life)
	silence := time.AfterFunc(piecedIdle, giveUp)
	exchange := func(p piece) piece {
		for pause := time.Millisecond; ctx.Err() == nil; pause = min(2*pause, time.Second) { // cuts are routine, so clock.Backoff is too slow
			if answer, err := n.exchange(ctx, id, p); err == nil {
				silence.Reset(piecedIdle)
				return answer
			}
			clock.Sleep(ctx, pause)
		}
		return piece{End: true}
	}
	go func() {
		buffer := make([]byte, pieceSize)
		for number := 0; ; number++ {
			size, err := far.Read(buffer)
			answer := exchange(piece{Conn: name, Number: number, Data: buffer[:size], End: err != nil})
			if err != nil || answer.End {
				return // the pulls come to the same end, after what the other side has said
			}
		}
	}()
	go func() {
		defer far.Close()
		for number := 0; ; number++ {
			answer := exchange(piece{Conn: name, Pull: true, Number: number})
			if _, err := far.Write(answer.Data); err != nil || answer.End {
				return
			}
		}
	}()
	return near
}

func (n *node) exchange(ctx context.Context, id peer.ID, p piece) (piece, error) {
	ctx, cancel := context.WithTimeout(network.WithAllowLimitedConn(ctx, "a2a"), dialTimeout)
	defer cancel()
	if err := n.connect(ctx, id); err != nil {
		return piece{}, err
	}
	stream, err := n.NewStream(ctx, id, piecesProtocol)
	if err != nil {
		return piece{}, err
	}
	defer stream.Close()
	_ = stream.SetDeadline(time.Now().Add(piecedIdle)) // it fails only on a closed stream, as what follows does
	if err := json.NewEncoder(stream).Encode(p); err != nil {
		return piece{}, err
	}
	return readPiece(stream)
}

// An assembler puts pieces together into connections.
type assembler struct {
	enter func(peer.ID, rawConn)
	mu    sync.Mutex
	conns map[string]*pieced
}

type pieced struct {
	pipe       net.Conn
	idle       *time.Timer
	push, pull direction
}

// A direction is one half of a connection.
type direction struct {
	sync.Mutex
	next int
	last piece
}

// take answers the piece on a stream.
func (a *assembler) take(stream network.Stream, trusted bool) {
	defer stream.Close()
	_ = stream.SetDeadline(time.Now().Add(piecedIdle))
	p, err := readPiece(stream)
	if err != nil {
		return
	}
	answer := piece{End: true}
	if c := a.find(stream.Conn().RemotePeer(), p); c != nil {
		if trusted {
			c.idle.Reset(piecedIdle)
		}
		answer = c.answer(p)
	}
	_ = json.NewEncoder(stream).Encode(answer) // if it is lost, it is asked for again
}

// find returns the connection of a piece, which a first piece starts. It is kept after its end, for repeats.
func (a *assembler) find(from peer.ID, p piece) *pieced {
	a.mu.Lock()
	defer a.mu.Unlock()
	key := from.String() + p.Conn
	if c := a.conns[key]; c != nil || p.Number != 0 || len(a.conns) >= maxPieced {
		return c
	}
	near, far := net.Pipe()
	a.conns[key] = &pieced{pipe: near, idle: time.AfterFunc(strangerStay, func() {
		_ = near.Close()
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.conns, key)
	})}
	a.enter(from, far)
	return a.conns[key]
}

func (c *pieced) answer(p piece) piece {
	if p.End { // the dialler wants no more
		c.idle.Reset(0)
		return p
	}
	direction := &c.push
	if p.Pull {
		direction = &c.pull
	}
	direction.Lock()
	defer direction.Unlock()
	if p.Number != direction.next {
		return direction.last
	}
	direction.next++
	if p.Pull {
		buffer := make([]byte, pieceSize)
		size, err := c.pipe.Read(buffer)
		direction.last = piece{Data: buffer[:size], End: err != nil}
	} else {
		_, err := c.pipe.Write(p.Data)
		direction.last = piece{End: err != nil}
	}
	return direction.last
}
