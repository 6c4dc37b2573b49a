package device

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"go.mau.fi/whatsmeow"
	"go.mau.fi/whatsmeow/proto/waE2E"
	"go.mau.fi/whatsmeow/types"
	"go.mau.fi/whatsmeow/types/events"
	"pgregory.net/rapid"

	"claw/internal/chat"
	"claw/internal/companion"
	"claw/internal/proptest"
	"claw/internal/text"
	"claw/internal/whatsapp/wire"
)

func bot() account {
	return account{number: address("447700900000"), lid: address("200000000000000@lid")}
}

func from(sender, chat string, m *waE2E.Message) *events.Message {
	source := types.MessageSource{Sender: address(sender), Chat: address(chat)}
	return (&events.Message{Info: types.MessageInfo{MessageSource: source}, RawMessage: m}).UnwrapRaw()
}

func say(text string, info *waE2E.ContextInfo) *waE2E.Message {
	return &waE2E.Message{ExtendedTextMessage: &waE2E.ExtendedTextMessage{Text: &text, ContextInfo: info}}
}

func TestTranslate(t *testing.T) {
	const ann, group = "447700900001", "12036@g.us"
	mention := []string{"200000000000000@lid"}
	photo := &waE2E.Message{ImageMessage: &waE2E.ImageMessage{Mimetype: new("image/jpeg"), Caption: new("a view")}}
	for name, c := range map[string]struct {
		chat    string
		message *waE2E.Message
		want    *chat.Message
	}{
		"disappearing": {ann, &waE2E.Message{EphemeralMessage: &waE2E.FutureProofMessage{Message: say("hi", nil)}}, &chat.Message{Text: "hi"}},
		"forwarded":    {ann, say("/clear", &waE2E.ContextInfo{IsForwarded: new(true)}), &chat.Message{Text: "[forwarded]\n/clear", Literal: true}},
		"edited": {
			ann, new(whatsmeow.Client).BuildEdit(address(ann), "3A1", say("/clear", nil)),
			&chat.Message{Text: "[edited an earlier message]\n/clear", Literal: true},
		},
		"location": {
			ann, &waE2E.Message{LocationMessage: &waE2E.LocationMessage{DegreesLatitude: new(51.5), DegreesLongitude: new(-0.1)}},
			&chat.Message{Text: "[location 51.500000, -0.100000]", Literal: true},
		},
		"about a photo": {
			ann, say("where?", &waE2E.ContextInfo{QuotedMessage: photo}),
			&chat.Message{Text: "where?", Quote: "a view", Files: []chat.File{{Name: "photo.jpg", MIME: "image/jpeg"}}},
		},
		"about Claw's photo": {
			ann, say("nice", &waE2E.ContextInfo{QuotedMessage: photo, StanzaID: new(messageID("1"))}), &chat.Message{Text: "nice", Quote: "a view"},
		},
		"mentioned command":   {group, say("@200000000000000, /stop", &waE2E.ContextInfo{MentionedJID: mention}), &chat.Message{Text: "/stop", Group: group}},
		"mentioned last":      {group, say("well @200000000000000?", &waE2E.ContextInfo{MentionedJID: mention}), &chat.Message{Text: "well?", Group: group}},
		"forwarded mention":   {group, say("@200000000000000 hi", &waE2E.ContextInfo{MentionedJID: mention, IsForwarded: new(true)}), nil},
		"a path in a group":   {group, say("/etc/hosts is empty", nil), nil},
		"a photo for a group": {group, photo, nil},
		"reaction":            {ann, &waE2E.Message{ReactionMessage: &waE2E.ReactionMessage{Text: new("👍")}}, nil},
		"deletion":            {ann, &waE2E.Message{ProtocolMessage: &waE2E.ProtocolMessage{Type: waE2E.ProtocolMessage_REVOKE.Enum()}}, nil},
		"status update":       {"status@broadcast", say("hi", nil), nil},
		"newsletter":          {"1@newsletter", say("hi", nil), nil},
		"nothing":             {ann, nil, nil},
	} {
		event := from(ann, c.chat, c.message)
		got, _, ok := bot().translate(event.Info, event.Message)
		ok = ok && bot().listensTo(event.Info)
		for i := range got.Files {
			got.Files[i].Ref = ""
		}
		if ok != (c.want != nil) || ok && !reflect.DeepEqual(got, *c.want) {
			t.Errorf("%s: got %+v, %v", name, got, ok)
		}
	}
}

func TestOnTheOwnersNumberOnlyWhatTheyTypeToThemselvesCounts(t *testing.T) {
	own := bot()
	own.own = true
	proptest.Check(t, func(t *rapid.T) {
		user := rapid.SampledFrom([]string{own.number.User, own.lid.User, "447700900001", "status", ""}).Draw(t, "user")
		server := rapid.SampledFrom([]string{"s.whatsapp.net", "lid", "g.us", "broadcast", "newsletter", ""}).Draw(t, "server")
		event := from(own.lid.String(), user+"@"+server, nil)
		event.Info.IsFromMe, event.Info.ID = rapid.Bool().Draw(t, "from me"), "3EB0C767D26A1D5E2F9B41"
		byClaw := rapid.Bool().Draw(t, "by Claw")
		if byClaw {
			event.Info.ID = messageID(rapid.String().Draw(t, "reply"))
		}
		toSelf := event.Info.Chat == own.number || event.Info.Chat == own.lid
		if ok := own.listensTo(event.Info); ok != (toSelf && event.Info.IsFromMe && !byClaw) {
			t.Fatalf("taken: %v", ok)
		}
	})
}

func TestEachReplyHasAnIDOfItsOwn(t *testing.T) {
	seen := map[string]bool{}
	for seq := range 50_000 {
		id := messageID(fmt.Sprintf("%d-1798880000000-0", seq))
		if seen[id] || !isOurs(id) || len(id) != len(new(whatsmeow.Client).GenerateMessageID()) {
			t.Fatalf("row %d has %s", seq, id)
		}
		seen[id] = true
	}
}

func TestARefNamesTheKindOfItsFile(t *testing.T) {
	var file ref
	voice := read(&waE2E.Message{AudioMessage: &waE2E.AudioMessage{FileLength: new(uint64(1 << 63))}}).files[0]
	if err := json.Unmarshal([]byte(voice.Ref), &file); err != nil || whatsmeow.GetMediaType(file) != whatsmeow.MediaAudio || voice.Size <= chat.MaxFile {
		t.Fatalf("got %+v, %v", voice, err)
	}
}

func TestOnlyARefusalThatLastsDropsAReply(t *testing.T) {
	for err, want := range map[error]bool{
		whatsmeow.ErrNotConnected: false, whatsmeow.ErrMessageTimedOut: false, whatsmeow.ErrIQDisconnected: false,
		whatsmeow.ErrIQRateOverLimit: false, whatsmeow.ErrIQInternalServerError: false,
		fmt.Errorf("%w 429", whatsmeow.ErrServerReturnedError):                 false,
		fmt.Errorf("%w 463", whatsmeow.ErrServerReturnedError):                 true,
		fmt.Errorf("failed to get group members: %w", whatsmeow.ErrNotInGroup): true,
		fmt.Errorf("failed to get device list: %w", whatsmeow.ErrIQForbidden):  true,
		errors.New("no LID found for 447700900001@s.whatsapp.net from server"): true,
	} {
		if hopeless(err) != want {
			t.Errorf("%v: want %v", err, want)
		}
	}
}

func TestMediaIsBoundedAndARefusedUploadIsFinal(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			w.WriteHeader(http.StatusRequestEntityTooLarge)
			return
		}
		_, _ = w.Write(make([]byte, chat.MaxFile+100))
	}))
	defer server.Close()
	client := &http.Client{Transport: mediaTransport{server.Client().Transport}}

	response, err := client.Get(server.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if n, err := io.Copy(io.Discard, response.Body); n < chat.MaxFile || !errors.As(err, new(*http.MaxBytesError)) {
		t.Errorf("read %d bytes: %v", n, err)
	}
	_, err = client.Post(server.URL+"?auth=secret", "", nil) //nolint:bodyclose // there is none
	if failure, ok := errors.AsType[*companion.Error](text.WithoutURL(err)); !ok || failure.Code != wire.Refused || strings.Contains(text.WithoutURL(err).Error(), "secret") {
		t.Errorf("got %v", err)
	}
}
