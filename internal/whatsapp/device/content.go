package device

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"strings"

	"go.mau.fi/whatsmeow"
	"go.mau.fi/whatsmeow/proto/waE2E"

	"claw/internal/chat"
)

// content is what a message of any kind says.
type content struct {
	text    string
	literal bool // the text describes the message, and was not typed
	files   []chat.File
	context *waE2E.ContextInfo
}

// read leaves empty what nobody expects an answer to: reactions, stickers, polls and the protocol's own messages.
func read(m *waE2E.Message) content {
	if wrapped := m.GetDocumentWithCaptionMessage(); wrapped != nil { // whatsmeow does not unwrap a quoted one
		m = wrapped.GetMessage()
	}
	switch {
	case m == nil:
	case m.ExtendedTextMessage != nil:
		return content{text: m.ExtendedTextMessage.GetText(), context: m.ExtendedTextMessage.GetContextInfo()}
	case m.ImageMessage != nil:
		return attached(m.ImageMessage, "photo", m.ImageMessage.GetCaption())
	case m.VideoMessage != nil:
		return attached(m.VideoMessage, "video", m.VideoMessage.GetCaption())
	case m.PtvMessage != nil:
		return attached(m.PtvMessage, "video", "")
	case m.DocumentMessage != nil:
		c := attached(m.DocumentMessage, "document", m.DocumentMessage.GetCaption())
		c.files[0].Name = cmp.Or(m.DocumentMessage.GetFileName(), c.files[0].Name)
		return c
	case m.AudioMessage != nil:
		c := attached(m.AudioMessage, "audio", "")
		c.files[0].Voice = m.AudioMessage.GetPTT()
		return c
	case m.LocationMessage != nil:
		l := m.LocationMessage
		text := fmt.Sprintf("[location %.6f, %.6f] %s %s", l.GetDegreesLatitude(), l.GetDegreesLongitude(), l.GetName(), l.GetAddress())
		return content{text: strings.TrimSpace(text), literal: true, context: l.GetContextInfo()}
	case m.ContactMessage != nil:
		return content{text: "[contact]\n" + m.ContactMessage.GetVcard(), literal: true, context: m.ContactMessage.GetContextInfo()}
	}
	return content{text: m.GetConversation()}
}

// An attachment is a message with a file.
type attachment interface {
	whatsmeow.DownloadableMessage
	GetMimetype() string
	GetFileLength() uint64
	GetContextInfo() *waE2E.ContextInfo
}

func attached(a attachment, name, caption string) content {
	mime, _, _ := strings.Cut(a.GetMimetype(), ";")
	encoded, _ := json.Marshal(ref{a.GetDirectPath(), a.GetMediaKey(), a.GetFileSHA256(), a.GetFileEncSHA256(), whatsmeow.GetMediaType(a)}) // it holds only strings and bytes
	return content{text: caption, context: a.GetContextInfo(), files: []chat.File{{
		Name: name + extension(mime), MIME: mime, Size: int64(min(a.GetFileLength(), math.MaxInt64)), Ref: string(encoded),
	}}}
}

// extension knows the types that WhatsApp's apps give to what has no name.
func extension(mime string) string {
	return map[string]string{
		"image/jpeg": ".jpg", "image/png": ".png", "image/webp": ".webp", "video/mp4": ".mp4", "video/3gpp": ".3gp",
		"audio/ogg": ".ogg", "audio/mpeg": ".mp3", "audio/mp4": ".m4a", "audio/aac": ".aac", "audio/amr": ".amr",
	}[mime]
}
