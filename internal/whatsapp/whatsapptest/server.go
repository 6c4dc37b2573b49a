// Package whatsapptest stands in for WhatsApp's servers and for the phones behind them.
//
// It replaces the network connection alone. The companion that tests run is the real code in a
// real process, with whatsmeow's client and store, and it is handed whatsmeow's own event values.
package whatsapptest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"go.mau.fi/whatsmeow"
	"go.mau.fi/whatsmeow/proto/waCommon"
	"go.mau.fi/whatsmeow/proto/waE2E"
	"go.mau.fi/whatsmeow/types"
	"go.mau.fi/whatsmeow/types/events"
	"go.mau.fi/whatsmeow/util/gcmutil"
	"go.mau.fi/whatsmeow/util/hkdfutil"
	"google.golang.org/protobuf/proto"
)

const variable = "CLAW_TEST_WHATSAPP"

// A Server holds one account, to which a companion can be linked.
type Server struct {
	// Env tells a companion where the server is.
	Env string

	t       testing.TB
	mu      sync.Mutex
	changed chan struct{}

	account Person
	key     [32]byte // of the linked device
	socket  *Socket  // the latest
	pids    []int    // of each attempt to connect
	offline bool
	refusal string

	seq     int
	queue   []Event           // not yet acknowledged
	numbers map[string]string // by LID
	unread  map[string][]Sent // by chat
	seen    map[string]int    // how often each id was sent to a chat
	faults  []error
	shown   []string
	media   map[string][]byte
}

// A Person has WhatsApp's two names, each in digits.
type Person struct{ Number, LID string }

// Someone is the nth person. Their numbers are from a range that is kept for fiction.
func Someone(n int) Person {
	return Person{fmt.Sprintf("447700900%03d", n), fmt.Sprintf("200000000000%03d", n)}
}

// JID is the address by phone number.
func (p Person) JID() types.JID { return types.NewJID(p.Number, types.DefaultUserServer) }

// Hidden is the address by LID.
func (p Person) Hidden() types.JID { return types.NewJID(p.LID, types.HiddenUserServer) }

// Private is the source of a message from the person to the account, by both names.
func (p Person) Private() types.MessageSource {
	return types.MessageSource{Chat: p.Hidden(), Sender: p.Hidden(), SenderAlt: p.JID(), AddressingMode: types.AddressingModeLID}
}

// In is the source of a message from the person in a group.
func (p Person) In(group string) types.MessageSource {
	source := p.Private()
	source.Chat, source.IsGroup = types.NewJID(group, types.GroupServer), true
	return source
}

// To is the source of a message that the account, p, writes on its own phone.
func (p Person) To(other Person) types.MessageSource {
	return types.MessageSource{Chat: other.Hidden(), Sender: p.Hidden(), RecipientAlt: other.JID(), IsFromMe: true}
}

// Sent is a message from Claw.
type Sent struct {
	*waE2E.Message
	Text string // or caption
	File []byte
}

// New starts a server on loopback, which ends with the test.
func New(t testing.TB, account Person) *Server {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	s := &Server{
		Env: variable + "=" + listener.Addr().String(), t: t, account: account, changed: make(chan struct{}),
		numbers: map[string]string{}, unread: map[string][]Sent{}, seen: map[string]int{}, media: map[string][]byte{},
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.serve(conn)
		}
	}()
	return s
}

// change locks the server, and returns what unlocks it and wakes those who wait.
func (s *Server) change() (done func()) {
	s.mu.Lock()
	return func() {
		close(s.changed)
		s.changed = make(chan struct{})
		s.mu.Unlock()
	}
}

func (s *Server) wait(ctx context.Context, done func() bool) error {
	for {
		s.mu.Lock()
		ok, changed := done(), s.changed
		s.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Link is a phone that scans a QR code, or on which a code is typed. The account is that phone's from then on.
func (s *Server) Link(phone Person, proof string) error {
	defer s.change()()
	k := s.socket
	if k == nil || k.proof == "" || k.proof != proof {
		return errors.New("the phone does not take that code")
	}
	device := types.MessageSource{Sender: phone.JID(), SenderAlt: phone.Hidden()}
	device.Sender.Device, device.SenderAlt.Device = 9, 9
	s.account, s.key, k.proof, k.loggedIn = phone, k.hello.Key, "", true
	k.control = append(k.control, Event{Kind: paired, Source: device}, Event{Kind: welcome})
	return nil
}

// Say sends a text to the account.
func (s *Server) Say(from types.MessageSource, text string) Event {
	return s.Post(from, &waE2E.Message{Conversation: &text})
}

// Post sends any message to the account.
func (s *Server) Post(from types.MessageSource, m *waE2E.Message) Event {
	return s.Deliver(Compose(from, m))
}

// Compose makes a message for Deliver.
func Compose(from types.MessageSource, m *waE2E.Message) Event {
	content, _ := proto.Marshal(m) // it has no required field
	return Event{ID: "3A" + rand.Text()[:18], Source: from, Name: "Ann", At: time.Now(), Content: content}
}

// SayAndEdit sends a text and then changes it as phones do, in a message that only the first one's secret opens.
func (s *Server) SayAndEdit(from types.MessageSource, text, changed string) {
	secret, nonce := []byte(rand.Text()), []byte(rand.Text()[:12])
	first := s.Post(from, &waE2E.Message{Conversation: &text, MessageContextInfo: &waE2E.MessageContextInfo{MessageSecret: secret}})
	target, author := &waCommon.MessageKey{ID: &first.ID, FromMe: new(true)}, from.Sender.ToNonAD().String()
	edit := Compose(from, &waE2E.Message{ProtocolMessage: &waE2E.ProtocolMessage{
		Type: waE2E.ProtocolMessage_MESSAGE_EDIT.Enum(), Key: target, EditedMessage: &waE2E.Message{Conversation: &changed},
	}})
	sealed, err := gcmutil.Encrypt(hkdfutil.SHA256(secret, nil, []byte(first.ID+author+author+"Message Edit"), 32), nonce, edit.Content, nil)
	if err != nil {
		s.t.Fatal(err)
	}
	s.Post(from, &waE2E.Message{SecretEncryptedMessage: &waE2E.SecretEncryptedMessage{
		SecretEncType: waE2E.SecretEncryptedMessage_MESSAGE_EDIT.Enum(), TargetMessageKey: target, EncPayload: sealed, EncIV: nonce,
	}})
}

// Deliver queues a message, perhaps for the second time.
func (s *Server) Deliver(e Event) Event {
	defer s.change()()
	if e.Source.Sender.Server == types.HiddenUserServer && !e.Source.SenderAlt.IsEmpty() {
		s.numbers[e.Source.Sender.User] = e.Source.SenderAlt.User
	}
	s.enqueue(e)
	return e
}

// History queues an old message, of those that a phone gives a new device.
func (s *Server) History(from types.MessageSource, text string) {
	e := Compose(from, &waE2E.Message{Conversation: &text})
	e.Kind = history
	s.Deliver(e)
}

func (s *Server) enqueue(e Event) {
	s.seq++
	e.Seq = s.seq
	s.queue = append(s.queue, e)
}

// Attach uploads a file as a phone would, for a message to point at.
func (s *Server) Attach(content []byte, kind whatsmeow.MediaType) whatsmeow.UploadResponse {
	defer s.change()()
	up := describe(content, kind)
	s.media[up.DirectPath] = content
	return up
}

// Next waits for Claw's next message to a number or a group.
func (s *Server) Next(ctx context.Context, chat string) (sent Sent, err error) {
	err = s.wait(ctx, func() bool {
		if len(s.unread[chat]) == 0 {
			return false
		}
		sent, s.unread[chat] = s.unread[chat][0], s.unread[chat][1:]
		return true
	})
	return sent, err
}

// FailSends makes the next sends fail, one for each error. With whatsmeow.ErrMessageTimedOut the message arrives all the same.
func (s *Server) FailSends(faults ...error) {
	defer s.change()()
	s.faults = append(s.faults, faults...)
}

// RemoveDevice is the phone logging the linked device out.
func (s *Server) RemoveDevice() { s.throwOut("device_removed") }

// Replace is another program that connects with the same keys.
func (s *Server) Replace() { s.throwOut("replaced") }

func (s *Server) throwOut(why string) {
	defer s.change()()
	if why == "device_removed" {
		s.key = [32]byte{}
	}
	s.socket.loggedIn, s.socket.control = false, append(s.socket.control, Event{Kind: conflict, Text: why})
}

// Refuse drops the connection, and turns the next ones away for a reason; for 0 it lets them in again.
func (s *Server) Refuse(reason events.ConnectFailureReason) {
	defer s.change()()
	if s.refusal = ""; reason != 0 {
		s.refusal = reason.NumberString()
		s.drop()
	}
}

func (s *Server) drop() {
	if s.socket != nil {
		_ = s.socket.conn.Close()
	}
}

// Offline drops the connection and keeps the server out of reach, or brings it back.
func (s *Server) Offline(offline bool) {
	defer s.change()()
	if s.offline = offline; offline {
		s.drop()
	}
}

// A State is what a test can check of the server.
type State struct {
	Linked, Connected bool
	PIDs              []int    // the process of each attempt to connect
	Unacknowledged    int      // messages that the next connection would get
	Unread            int      // messages from Claw that Next has not taken
	Repeats           int      // sends with an id that had come before
	Shown             []string // presences, such as "available" and "composing JID"
}

// State returns how things stand.
func (s *Server) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := State{
		Linked: s.key != [32]byte{}, Connected: s.socket != nil && s.socket.loggedIn && s.socket.ctx.Err() == nil,
		PIDs: slices.Clone(s.pids), Unacknowledged: len(s.queue), Shown: slices.Clone(s.shown),
	}
	for _, messages := range s.unread {
		state.Unread += len(messages)
	}
	for _, times := range s.seen {
		state.Repeats += times - 1
	}
	return state
}
