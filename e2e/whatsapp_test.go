package e2e

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.mau.fi/whatsmeow"
	"go.mau.fi/whatsmeow/proto/waE2E"
	"go.mau.fi/whatsmeow/types"

	"claw/e2e/rig"
	"claw/internal/model/modeltest"
	"claw/internal/protocol"
	"claw/internal/whatsapp/whatsapptest"
)

const waGroup = "120363000000000001"

// A waWorld is a gateway between the stand-ins for WhatsApp and a model. The config names owner and member.
type waWorld struct {
	*rig.WhatsApp
	t                       *testing.T
	model                   *modeltest.Server
	owner, member, stranger whatsapptest.Person
}

func waStart(t *testing.T, script func(modeltest.Request) modeltest.Reply) waWorld {
	t.Parallel()
	model := newModel(t, script)
	config := rig.WhatsAppConfig + "owners = [\"+44 7700 900001\"]\nmembers = [\"0044 (0)7700-900002\"]\n" +
		free(model) + model.Config("ears", "openai") + "[models]\ntranscribe = \"ears\"\n"
	return waWorld{rig.StartWhatsApp(t, config), t, model, whatsapptest.Someone(1), whatsapptest.Someone(2), whatsapptest.Someone(3)}
}

func waBot(t *testing.T, script func(modeltest.Request) modeltest.Reply) waWorld {
	w := waStart(t, script)
	w.Link(protocol.WhatsAppBot)
	return w
}

// ask has a person write in private, and wants the next message to them to hold the parts.
func (w waWorld) ask(who whatsapptest.Person, text string, parts ...string) whatsapptest.Sent {
	w.t.Helper()
	w.Say(who.Private(), text)
	return w.Expect(who.Number, parts...)
}

// quiet wants nothing more to be said or asked of the model, once all has been dealt with.
func (w waWorld) quiet(modelCalls int) {
	w.t.Helper()
	waSettle(w.t, w.WhatsApp)
	waSettle(w.t, w.WhatsApp) // a reply may have come back as a message
	if unread, calls := w.State().Unread, len(w.model.Requests()); unread > 0 || calls != modelCalls {
		w.t.Fatalf("%d further messages were sent, and the model was called %d times, not %d", unread, calls, modelCalls)
	}
}

func waSettle(t *testing.T, w *rig.WhatsApp) {
	t.Helper()
	rig.Eventually(t, "all is acknowledged", func() bool { return w.State().Unacknowledged == 0 })
	netAwaitEmpty(t, w.Gateway, "inbox")
	netAwaitEmpty(t, w.Gateway, "outbox WHERE channel = 'whatsapp'")
}

func waText(text string, info *waE2E.ContextInfo) *waE2E.Message {
	return &waE2E.Message{ExtendedTextMessage: &waE2E.ExtendedTextMessage{Text: &text, ContextInfo: info}}
}

type waPhone struct {
	*rig.WhatsApp
	who whatsapptest.Person
}

func (p waPhone) Say(text string) { p.Server.Say(p.who.Private(), text) }
func (p waPhone) Hear() string    { return p.Expect(p.who.Number).Text + "\n" }

func TestWhatsAppConforms(t *testing.T) {
	t.Parallel()
	var w *rig.WhatsApp
	conform(t, subject{
		channel: "whatsapp", config: rig.WhatsAppConfig, discreet: true,
		start: func(config string) *rig.Gateway {
			w = rig.StartWhatsApp(t, config).Link(protocol.WhatsAppBot)
			return w.Gateway
		},
		connect: func(_ *rig.Gateway, n int) rig.Talker { return waPhone{w, whatsapptest.Someone(10 + n)} },
	})
}

func TestWhatsAppOnOwnNumberAnswersEachTypedMessageOnceAndNobodyElse(t *testing.T) {
	w := waStart(t, obedient)
	me := w.Link("").Account
	self := me.To(me)
	rig.Must(t, os.WriteFile(filepath.Join(w.Gateway.Workspace(), "a.txt"), []byte("content"), 0o600))

	w.Say(self, "hello")
	w.Expect(me.Number, "*Claw*\necho: hello")
	w.Say(self, `call send_file {"path":"a.txt","caption":"/clear"}`)
	w.Expect(me.Number, "/clear")
	w.Expect(me.Number, "result: ")
	w.Say(types.MessageSource{Chat: me.JID(), Sender: me.JID(), IsFromMe: true}, "/invite Ann")
	code := rig.After(t, w.Expect(me.Number).Text, "code: ")

	w.Say(me.To(w.stranger), "to a friend")
	w.Say(w.stranger.Private(), "verify "+code)
	w.Say(w.owner.Private(), "the config names me")
	inGroup := me.In(waGroup)
	inGroup.IsFromMe = true
	w.Say(inGroup, "/status")
	w.History(self, "from before")
	w.quiet(3)
	if shown := w.State().Shown; len(shown) > 0 {
		t.Fatalf("the owner was shown as %v", shown)
	}
	rig.Contains(t, w.Await(protocol.WhatsAppConnected).Hint, "--bot")

	rig.Contains(t, w.Gateway.Ask("tool notify message=fire"), "[OK]")
	w.Expect(me.Number, "fire")
	w.quiet(3)
}

func TestWhatsAppKnowsOnePersonByNumberAndByLID(t *testing.T) {
	w := waBot(t, obedient)
	hidden := func(who whatsapptest.Person, device uint16) types.MessageSource {
		source := types.MessageSource{Chat: who.Hidden(), Sender: who.Hidden()}
		source.Sender.Device = device
		return source
	}
	first := hidden(w.member, 1)
	first.SenderAlt = w.member.JID()
	for i, from := range []types.MessageSource{first, hidden(w.member, 7), {Chat: w.member.JID(), Sender: w.member.JID()}} {
		w.Say(from, fmt.Sprint("message ", i))
		w.Expect(w.member.Number, fmt.Sprint("echo: message ", i))
	}
	rig.Contains(t, string(w.model.Requests()[2].Body), "message 0", "message 1")

	// A LID's digits are no phone number, even if they look like the owner's.
	w.Say(hidden(whatsapptest.Person{LID: w.owner.Number}, 0), "status")
	w.quiet(3)
	rig.Contains(t, w.Gateway.Log.String(), w.owner.Number+"@lid", "the sender is not paired")

	// Who paired while their number was hidden stays the same source once it is known.
	w.Say(hidden(w.stranger, 2), "verify "+rig.After(t, w.Gateway.Ask("/invite Cy"), "code: "))
	w.Expect(w.stranger.LID, "Device paired")
	w.Say(hidden(w.stranger, 2), "while hidden")
	w.Expect(w.stranger.LID, "echo: while hidden")
	w.ask(w.stranger, "now known", "echo: now known")
	rig.Contains(t, string(w.model.Requests()[4].Body), "while hidden")
}

func TestWhatsAppIsSilentToStrangersEvenWhereOthersAreGuests(t *testing.T) {
	t.Parallel()
	model := newModel(t, obedient)
	w := waWorld{WhatsApp: rig.StartWhatsApp(t, rig.WhatsAppConfig+free(model)+"[security]\ndeny_by_default = false\n").Link(protocol.WhatsAppBot), t: t, model: model}
	stranger := whatsapptest.Someone(3)
	for _, text := range []string{"hello", "help", "/start", "pair", "verify 123456", "/nonsense"} {
		w.Say(stranger.Private(), text)
	}
	w.Say(stranger.Private(), "verify "+rig.After(t, w.Gateway.Ask("/invite Cy"), "code: "))
	w.Expect(stranger.Number, "Device paired")
	w.quiet(0)
}

func TestWhatsAppAnswersInAGroupOnlyWhenAddressed(t *testing.T) {
	w := waBot(t, obedient)
	mention := func(text string, who types.JID) *waE2E.Message {
		return waText("@"+who.User+" "+text, &waE2E.ContextInfo{MentionedJID: []string{who.String()}})
	}
	w.Say(w.owner.In(waGroup), "among ourselves")
	w.Post(w.owner.In(waGroup), mention("among ourselves", w.member.Hidden()))
	w.Post(w.stranger.In(waGroup), mention("let me in", w.Account.Hidden()))
	w.Post(w.owner.In(waGroup), mention("by LID", w.Account.Hidden()))
	w.Expect(waGroup, "echo: by LID")
	w.Post(w.member.In(waGroup), mention("by number", w.Account.JID()))
	w.Expect(waGroup, "echo: by number")
	w.Post(w.owner.In(waGroup), waText("and so?", &waE2E.ContextInfo{
		Participant: new(w.Account.Hidden().String()), QuotedMessage: &waE2E.Message{Conversation: new("what Claw said")},
	}))
	w.Expect(waGroup, "and so?")
	w.Say(w.owner.In(waGroup), "/pair")
	w.Expect(waGroup, "private")
	w.quiet(3)
	asked := string(w.model.Requests()[2].Body)
	rig.Contains(t, asked, "what Claw said")
	rig.Lacks(t, asked, "among ourselves", "let me in")
}

func TestWhatsAppReadsAnEncryptedEditAndRunsNoCommandInIt(t *testing.T) {
	w := waBot(t, obedient)
	w.SayAndEdit(w.owner.Private(), "/status", "/clear")
	w.Expect(w.owner.Number, "Uptime")
	w.Expect(w.owner.Number, "echo: ", "/clear")
	w.quiet(1)
	rig.Contains(t, w.model.Requests()[0].LastUserText(), "[edited an earlier message]")
}

func TestWhatsAppShowsTypingAndItsOwnFormatting(t *testing.T) {
	gate := make(chan struct{})
	long := strings.Repeat("many words ", 500)
	w := waBot(t, func(modeltest.Request) modeltest.Reply {
		return modeltest.Reply{Text: "**bold**, *italic*, ~~gone~~ and [a link](https://example.org)\n\n" + long + "end", Gate: gate}
	})
	w.Post(w.owner.Private(), waText("write", &waE2E.ContextInfo{Expiration: new(uint32(86400))}))
	rig.Eventually(t, "Claw is typing", func() bool { return slices.Contains(w.State().Shown, "composing "+w.owner.JID().String()) })
	close(gate)
	first := w.Expect(w.owner.Number, "*bold*, _italic_, ~gone~ and a link (https://example.org)")
	if seconds := first.GetExtendedTextMessage().GetContextInfo().GetExpiration(); seconds != 86400 {
		t.Errorf("in a chat with disappearing messages the reply lasts %d s", seconds)
	}
	read := first.Text
	for !strings.HasSuffix(read, "end") {
		read += " " + w.Expect(w.owner.Number).Text
	}
	rig.Contains(t, read, long)
}

func TestWhatsAppCarriesFilesBothWays(t *testing.T) {
	w := waBot(t, obedient)
	lastAsked := func() string { return string(w.model.Requests()[len(w.model.Requests())-1].Body) }
	picture := tgPicture(t, 16)
	up := w.Attach(picture, whatsmeow.MediaImage)
	w.Post(w.owner.Private(), &waE2E.Message{ImageMessage: &waE2E.ImageMessage{
		DirectPath: &up.DirectPath, MediaKey: up.MediaKey, FileSHA256: up.FileSHA256, FileEncSHA256: up.FileEncSHA256, FileLength: &up.FileLength,
		Mimetype: new("image/png"), Caption: new("what is this?"),
	}})
	w.Expect(w.owner.Number, "what is this?")
	rig.Contains(t, lastAsked(), "data:image/")

	report := w.Attach([]byte("the figures"), whatsmeow.MediaDocument)
	document := &waE2E.DocumentMessage{
		DirectPath: &report.DirectPath, MediaKey: report.MediaKey, FileSHA256: report.FileSHA256, FileEncSHA256: report.FileEncSHA256,
		FileLength: &report.FileLength, Mimetype: new("text/plain"), FileName: new("../../report.txt"), Caption: new("read it"),
	}
	w.Post(w.owner.Private(), &waE2E.Message{DocumentWithCaptionMessage: &waE2E.FutureProofMessage{Message: &waE2E.Message{DocumentMessage: document}}})
	w.Expect(w.owner.Number, "read it")
	stored, _ := filepath.Glob(filepath.Join(w.Gateway.Workspace(), "received", "*-report.txt"))
	if len(stored) != 1 {
		t.Fatalf("the workspace has %v", stored)
	}
	w.ask(w.owner, fmt.Sprintf("tool read path=%q", stored[0]), "the figures")

	document.DirectPath = new("/v/gone")
	w.Post(w.owner.Private(), &waE2E.Message{DocumentMessage: document})
	w.Expect(w.owner.Number)
	rig.Contains(t, lastAsked(), "no longer on WhatsApp")

	voice := w.Attach([]byte("OggS spoken words"), whatsmeow.MediaAudio)
	w.Post(w.owner.Private(), &waE2E.Message{AudioMessage: &waE2E.AudioMessage{
		DirectPath: &voice.DirectPath, MediaKey: voice.MediaKey, FileSHA256: voice.FileSHA256, FileEncSHA256: voice.FileEncSHA256,
		FileLength: &voice.FileLength, Mimetype: new("audio/ogg; codecs=opus"), PTT: new(true),
	}})
	w.Expect(w.owner.Number, "spoken words")

	for name, content := range map[string][]byte{"a.png": picture, "broken.png": []byte("no picture"), "a.csv": []byte("1,2")} {
		rig.Must(t, os.WriteFile(filepath.Join(w.Gateway.Workspace(), name), content, 0o600))
		sent := w.ask(w.owner, "tool send_file caption=here path="+name, "here")
		isPhoto := sent.GetImageMessage().GetWidth() == 16
		if !bytes.Equal(sent.File, content) || isPhoto != (name == "a.png") || !isPhoto && sent.GetDocumentMessage().GetFileName() != name {
			t.Errorf("%s came as %v", name, sent.Message)
		}
		w.Expect(w.owner.Number, "[OK]")
	}
}

func TestWhatsAppRetryIsNoSecondMessageAndARefusalBlocksNoChat(t *testing.T) {
	w := waBot(t, obedient)
	w.FailSends(whatsmeow.ErrMessageTimedOut, fmt.Errorf("%w 500", whatsmeow.ErrServerReturnedError))
	w.ask(w.owner, "once", "echo: once")
	w.quiet(1)
	if repeats := w.State().Repeats; repeats != 1 {
		t.Fatalf("its id came again %d times", repeats)
	}
	w.FailSends(fmt.Errorf("%w 403", whatsmeow.ErrServerReturnedError))
	w.Say(w.owner.Private(), "refused")
	w.quiet(2)
	w.ask(w.owner, "next", "echo: next")
}

func TestWhatsAppAnswersWhatCameWhileItWasDownOnce(t *testing.T) {
	w := waBot(t, obedient)
	answered := w.Say(w.owner.Private(), "before")
	w.Expect(w.owner.Number, "echo: before")
	w.Gateway.Stop()

	w.Deliver(answered)
	w.History(w.owner.Private(), "long ago")
	w.Deliver(w.Say(w.owner.Private(), "meanwhile"))
	w.Gateway.Start()
	w.Expect(w.owner.Number, "echo: meanwhile")
	w.quiet(2)
}
