package whatsapptest

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/rpc"
	"net/url"
	"os"
	"strings"

	"go.mau.fi/whatsmeow"
	"go.mau.fi/whatsmeow/binary"
	"go.mau.fi/whatsmeow/proto/waAdv"
	"go.mau.fi/whatsmeow/proto/waE2E"
	"go.mau.fi/whatsmeow/proto/waHistorySync"
	"go.mau.fi/whatsmeow/proto/waWeb"
	"go.mau.fi/whatsmeow/types"
	"go.mau.fi/whatsmeow/types/events"
	"google.golang.org/protobuf/proto"

	"claw/internal/whatsapp/device"
)

// network is the stand-in's end within the companion. It does to the real client what the client's own connection would.
type network struct {
	client    *whatsmeow.Client
	internals *whatsmeow.DangerousInternalClient
	server    *rpc.Client
}

// Network connects a client to the Server that the environment names, and keeps it from reaching anything else.
func Network(client *whatsmeow.Client) device.Network {
	client.SetProxy(func(*http.Request) (*url.URL, error) { panic("a test tried to reach WhatsApp") })
	return &network{client: client, internals: client.DangerousInternals()} //nolint:staticcheck // the only way to hand it an event
}

func (n *network) call(method string, in, out any) error {
	if n.server == nil {
		return whatsmeow.ErrNotConnected
	}
	err := n.server.Call("Socket."+method, in, out)
	if err == nil {
		return nil
	}
	// Give back the errors that whatsmeow would return.
	for _, known := range []error{whatsmeow.ErrServerReturnedError, whatsmeow.ErrMessageTimedOut, whatsmeow.ErrNotInGroup, whatsmeow.ErrMediaDownloadFailedWith410} {
		if rest, ok := strings.CutPrefix(err.Error(), known.Error()); ok {
			return fmt.Errorf("%w%s", known, rest)
		}
	}
	return err
}

func (n *network) ConnectContext(ctx context.Context) (err error) {
	if n.server, err = rpc.Dial("tcp", os.Getenv(variable)); err != nil {
		return err
	}
	if err := n.call("Open", Hello{PID: os.Getpid(), Key: *n.client.Store.IdentityKey.Pub, Linked: n.client.Store.ID != nil}, nil); err != nil {
		return err
	}
	go func() {
		for {
			var event Event
			if n.call("Next", true, &event) != nil {
				n.internals.DispatchEvent(&events.Disconnected{})
				return
			}
			if err := n.play(ctx, event); err != nil && ctx.Err() == nil {
				fmt.Fprintln(os.Stderr, "stand-in:", err)
			}
		}
	}()
	return nil
}

func (n *network) play(ctx context.Context, e Event) error {
	switch e.Kind {
	case offer:
		n.internals.DispatchEvent(&events.QR{Codes: []string{e.Text}})
	case paired:
		id, keys := e.Source.Sender, n.client.Store
		keys.ID, keys.LID = &id, e.Source.SenderAlt
		keys.Account = &waAdv.ADVSignedDeviceIdentity{
			Details: []byte{0}, AccountSignature: make([]byte, 64), AccountSignatureKey: make([]byte, 32), DeviceSignature: make([]byte, 64),
		}
		if err := keys.Save(ctx); err != nil {
			return err
		}
		n.internals.DispatchEvent(&events.PairSuccess{ID: id, LID: keys.LID})
	case welcome:
		n.internals.DispatchEvent(&events.Connected{})
	case failure:
		n.internals.HandleConnectFailure(ctx, &binary.Node{Tag: "failure", Attrs: binary.Attrs{"reason": e.Text, "code": "101", "expire": "86400"}})
	case conflict:
		n.internals.HandleStreamError(ctx, &binary.Node{
			Tag: "stream:error", Attrs: binary.Attrs{"code": "401"}, Content: []binary.Node{{Tag: "conflict", Attrs: binary.Attrs{"type": e.Text}}},
		})
	case message, history:
		return n.deliver(ctx, e)
	}
	return nil
}

func (n *network) deliver(ctx context.Context, e Event) error {
	content := new(waE2E.Message)
	if err := proto.Unmarshal(e.Content, content); err != nil {
		return err
	}
	if !e.Source.SenderAlt.IsEmpty() {
		n.client.StoreLIDPNMapping(ctx, e.Source.SenderAlt, e.Source.Sender)
	}
	info := types.MessageInfo{MessageSource: e.Source, ID: e.ID, PushName: e.Name, Timestamp: e.At}
	n.internals.StoreMessageSecret(ctx, &info, content)
	var event any = (&events.Message{Info: info, RawMessage: content}).UnwrapRaw()
	if e.Kind == history {
		event = &events.HistorySync{Data: &waHistorySync.HistorySync{Conversations: []*waHistorySync.Conversation{{
			ID: new(e.Source.Chat.String()), Messages: []*waHistorySync.HistorySyncMsg{{Message: &waWeb.WebMessageInfo{Message: content}}},
		}}}}
	}
	// Without the buffer a message can be decrypted only once, so it is as good as acknowledged.
	if !n.client.SynchronousAck || !n.client.EnableDecryptedEventBuffer {
		return errors.New("this client would lose messages")
	}
	if failed := n.internals.DispatchEvent(event); failed {
		return nil
	}
	return n.call("Ack", e.Seq, nil)
}

func (n *network) Disconnect() {
	if n.server != nil {
		_ = n.server.Close()
	}
}

func (n *network) Logout(ctx context.Context) error {
	if err := n.call("Logout", true, nil); err != nil {
		return err
	}
	return n.client.Store.Delete(ctx)
}

func (n *network) PairPhone(_ context.Context, phone string, _ bool, _ whatsmeow.PairClientType, name string) (code string, err error) {
	if name != "Chrome (Linux)" && name != "Firefox (Linux)" {
		return "", whatsmeow.ErrIQBadRequest
	}
	return code, n.call("PairPhone", phone, &code)
}

func (n *network) SendMessage(_ context.Context, to types.JID, m *waE2E.Message, extra ...whatsmeow.SendRequestExtra) (r whatsmeow.SendResponse, err error) {
	if r.ID = n.client.GenerateMessageID(); len(extra) > 0 && extra[0].ID != "" {
		r.ID = extra[0].ID
	}
	content, err := proto.Marshal(m)
	if err != nil {
		return r, err
	}
	return r, n.call("Send", Event{ID: r.ID, Source: types.MessageSource{Chat: to}, Content: content}, nil)
}

func (n *network) SendPresence(_ context.Context, state types.Presence) error {
	return n.call("Show", string(state), nil)
}

func (n *network) SendChatPresence(_ context.Context, chat types.JID, state types.ChatPresence, _ types.ChatPresenceMedia) error {
	return n.call("Show", string(state)+" "+chat.String(), nil)
}

func (n *network) UploadReader(_ context.Context, plaintext io.Reader, _ io.ReadWriteSeeker, kind whatsmeow.MediaType) (up whatsmeow.UploadResponse, err error) {
	content, err := io.ReadAll(plaintext)
	if err != nil {
		return up, err
	}
	up = describe(content, kind)
	return up, n.call("Upload", Blob{up.DirectPath, content}, nil)
}

func (n *network) Download(_ context.Context, m whatsmeow.DownloadableMessage) (content []byte, err error) {
	if err := n.call("Download", m.GetDirectPath(), &content); err != nil {
		return nil, err
	}
	return content, verify(m, content)
}

// describe stands in for encryption: the key depends on the content and its kind, as decrypting does.
func describe(content []byte, kind whatsmeow.MediaType) whatsmeow.UploadResponse {
	sum := sha256.Sum256(content)
	key := sha256.Sum256(append([]byte(kind), sum[:]...))
	encrypted := sha256.Sum256(key[:])
	path := fmt.Sprintf("/v/%x?ccb=11-4", encrypted[:8])
	return whatsmeow.UploadResponse{
		URL: "https://media.invalid" + path, DirectPath: path,
		MediaKey: key[:], FileSHA256: sum[:], FileEncSHA256: encrypted[:], FileLength: uint64(len(content)),
	}
}

func verify(m whatsmeow.DownloadableMessage, content []byte) error {
	want := describe(content, whatsmeow.GetMediaType(m))
	if !bytes.Equal(m.GetMediaKey(), want.MediaKey) || !bytes.Equal(m.GetFileSHA256(), want.FileSHA256) || !bytes.Equal(m.GetFileEncSHA256(), want.FileEncSHA256) {
		return whatsmeow.ErrInvalidMediaHMAC
	}
	return nil
}
