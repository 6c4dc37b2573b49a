package whatsapptest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"net/rpc"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.mau.fi/whatsmeow"
	"go.mau.fi/whatsmeow/proto/waE2E"
	"go.mau.fi/whatsmeow/types"
	"google.golang.org/protobuf/proto"
)

// Kinds of Event.
const (
	message = iota
	history
	offer // Text is a QR code's
	paired
	welcome
	failure  // Text is the reason's number
	conflict // Text is its type
)

// An Event goes over a Socket.
type Event struct {
	Kind, Seq      int
	Text, ID, Name string
	Source         types.MessageSource
	At             time.Time
	Content        []byte // a waE2E.Message
}

// Hello opens a Socket.
type Hello struct {
	PID    int
	Key    [32]byte
	Linked bool
}

// A Blob is a file on the media servers.
type Blob struct {
	Path    string
	Content []byte
}

// A Socket is one connection of a companion. Its exported methods are the companion's calls.
type Socket struct {
	s    *Server
	conn net.Conn
	ctx  context.Context
	end  context.CancelFunc

	// Guarded by the server's lock.
	hello     Hello
	control   []Event
	loggedIn  bool
	delivered int // the Seq of the last message that this connection has had
	proof     string
}

func (s *Server) serve(conn net.Conn) {
	k := &Socket{s: s, conn: conn}
	k.ctx, k.end = context.WithCancel(context.Background())
	calls := rpc.NewServer()
	_ = calls.Register(k) // its methods fit
	calls.ServeConn(watched{conn, k.end})
}

// watched tells of a connection's end, for which net/rpc would wait until all calls have returned.
type watched struct {
	net.Conn
	ended func()
}

func (w watched) Read(p []byte) (int, error) {
	n, err := w.Conn.Read(p)
	if err != nil {
		w.ended()
	}
	return n, err
}

// Open logs a device in, or offers to link it.
func (k *Socket) Open(hello Hello, _ *bool) error {
	s := k.s
	defer s.change()()
	k.hello, s.pids = hello, append(s.pids, hello.PID)
	if s.offline {
		return errors.New("network is unreachable")
	}
	if old := s.socket; old != nil && old.loggedIn {
		old.loggedIn, old.control = false, append(old.control, Event{Kind: conflict, Text: "replaced"})
	}
	switch s.socket = k; {
	case s.refusal != "":
		k.control = []Event{{Kind: failure, Text: s.refusal}}
	case !hello.Linked:
		k.proof = "https://wa.me/settings/linked_devices#2@" + strings.Repeat(rand.Text(), 8) + ",9"
		k.control = []Event{{Kind: offer, Text: k.proof}}
	case hello.Key != s.key:
		k.control = []Event{{Kind: failure, Text: "401"}}
	default:
		k.loggedIn, k.control = true, []Event{{Kind: welcome}}
	}
	return nil
}

// Next waits for an event. A message comes once on each connection until it is acknowledged.
func (k *Socket) Next(_ bool, event *Event) error {
	return k.s.wait(k.ctx, func() bool {
		if len(k.control) > 0 {
			*event, k.control = k.control[0], k.control[1:]
			return true
		}
		i := slices.IndexFunc(k.s.queue, func(e Event) bool { return e.Seq > k.delivered })
		if i < 0 || !k.loggedIn {
			return false
		}
		*event = k.s.queue[i]
		k.delivered = event.Seq
		return true
	})
}

// Ack makes the server forget a message.
func (k *Socket) Ack(seq int, _ *bool) error {
	defer k.s.change()()
	k.s.queue = slices.DeleteFunc(k.s.queue, func(e Event) bool { return e.Seq == seq })
	return nil
}

// PairPhone gives the code to type on the account's phone.
func (k *Socket) PairPhone(number string, code *string) error {
	defer k.s.change()()
	if *code = rand.Text()[:4] + "-" + rand.Text()[:4]; number == k.s.account.Number {
		k.proof = *code
	}
	return nil
}

// Logout removes the device from the account.
func (k *Socket) Logout(bool, *bool) error {
	defer k.s.change()()
	k.s.key, k.loggedIn = [32]byte{}, false
	return nil
}

// Show sets a presence.
func (k *Socket) Show(state string, _ *bool) error {
	defer k.s.change()()
	k.s.shown = append(k.s.shown, state)
	return nil
}

// Upload stores a file.
func (k *Socket) Upload(blob Blob, _ *bool) error {
	defer k.s.change()()
	k.s.media[blob.Path] = blob.Content
	return nil
}

// Download gives a file.
func (k *Socket) Download(path string, content *[]byte) error {
	defer k.s.change()()
	if *content = k.s.media[path]; *content == nil {
		return whatsmeow.ErrMediaDownloadFailedWith410
	}
	return nil
}

// Send takes a message. Its recipient sees one id once, and one to the account itself comes back.
func (k *Socket) Send(e Event, _ *bool) error {
	s, to := k.s, e.Source.Chat
	defer s.change()()
	sent, err := s.read(e)
	switch {
	case !k.loggedIn:
		return whatsmeow.ErrNotConnected
	case err != nil:
		s.t.Errorf("WhatsApp would refuse a message to %v: %v", to, err)
		return err
	}
	var fault error
	if len(s.faults) > 0 {
		if fault, s.faults = s.faults[0], s.faults[1:]; !errors.Is(fault, whatsmeow.ErrMessageTimedOut) {
			return fault
		}
	}
	chat := cmp.Or(s.numbers[to.User], to.User)
	if s.seen[chat+e.ID]++; s.seen[chat+e.ID] == 1 {
		s.unread[chat] = append(s.unread[chat], sent)
	}
	if chat == s.account.Number {
		e.Source = s.account.To(s.account)
		e.Source.Sender.Device = 9
		s.enqueue(e)
	}
	return fault
}

func (s *Server) read(e Event) (sent Sent, err error) {
	m, to := new(waE2E.Message), e.Source.Chat
	if err := proto.Unmarshal(e.Content, m); err != nil {
		return sent, err
	}
	sent = Sent{Message: m, Text: m.GetConversation() + m.GetExtendedTextMessage().GetText() + m.GetImageMessage().GetCaption() + m.GetDocumentMessage().GetCaption()}
	var file whatsmeow.DownloadableMessage
	if m.ImageMessage != nil {
		file = m.ImageMessage
	} else if m.DocumentMessage != nil {
		file = m.DocumentMessage
	}
	switch {
	case to.Device != 0 || strings.Trim(to.User, "0123456789-") != "" ||
		!slices.Contains([]string{types.DefaultUserServer, types.HiddenUserServer, types.GroupServer}, to.Server):
		return sent, errors.New("that is no chat")
	case !regexp.MustCompile(`^3EB0[0-9A-F]{18}$`).MatchString(e.ID):
		return sent, errors.New("its id is not of WhatsApp Web's form")
	case file != nil:
		sent.File = s.media[file.GetDirectPath()]
		return sent, verify(file, sent.File)
	case strings.TrimSpace(sent.Text) == "" || len([]rune(sent.Text)) > 65536:
		return sent, errors.New("it is empty or too long")
	}
	return sent, nil
}
