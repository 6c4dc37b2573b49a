package telegram

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"claw/internal/chat"
)

// These types hold only the fields of the Bot API that Claw reads.

type update struct {
	ID      int64    `json:"update_id"`
	Message *message `json:"message"`
	Edited  *message `json:"edited_message"`
	Press   *press   `json:"callback_query"`
	Stop    *message `json:"stopped_message_generation"` // has only a chat and a thread
}

type press struct {
	ID      string   `json:"id"`
	From    user     `json:"from"`
	Message *message `json:"message"`
	Data    string   `json:"data"`
}

// A user is a person, a bot or a chat.
type user struct {
	ID        int64  `json:"id"`
	IsBot     bool   `json:"is_bot"`
	FirstName string `json:"first_name"`
	LastName  string `json:"last_name"`
	Title     string `json:"title"`
	Username  string `json:"username"`
}

func (u user) name() string {
	return cmp.Or(strings.TrimSpace(u.FirstName+" "+u.LastName), u.Title, u.Username)
}

type message struct {
	ID         int64     `json:"message_id"`
	Date       int64     `json:"date"`
	EditDate   int64     `json:"edit_date"`
	Chat       user      `json:"chat"`
	Thread     int64     `json:"message_thread_id"`
	InTopic    bool      `json:"is_topic_message"`
	From       user      `json:"from"`
	SenderChat *struct{} `json:"sender_chat"`
	ViaBot     *struct{} `json:"via_bot"`
	Forwarded  *origin   `json:"forward_origin"`
	ReplyTo    *message  `json:"reply_to_message"`
	Quote      struct {
		Text string `json:"text"`
	} `json:"quote"`

	Text            string   `json:"text"`
	Entities        []entity `json:"entities"`
	Caption         string   `json:"caption"`
	CaptionEntities []entity `json:"caption_entities"`

	Rich *richBlock `json:"rich_message"`

	Album string `json:"media_group_id"`
	media

	Sticker *struct {
		Emoji string `json:"emoji"`
	} `json:"sticker"`
	Location *struct {
		Latitude  float64 `json:"latitude"`
		Longitude float64 `json:"longitude"`
	} `json:"location"`
	Contact *struct {
		user
		Phone string `json:"phone_number"`
	} `json:"contact"`

	TopicCreated *struct{} `json:"forum_topic_created"`
	MigrateTo    int64     `json:"migrate_to_chat_id"`
}

type origin struct {
	User    user   `json:"sender_user"`
	Name    string `json:"sender_user_name"`
	Group   user   `json:"sender_chat"`
	Channel user   `json:"chat"`
}

func (o *origin) name() string {
	return cmp.Or(o.User.name(), o.Name, o.Group.name(), o.Channel.name(), "someone")
}

type entity struct {
	URL string `json:"url"` // behind a link's label
}

// media is the one file that a message, or a block of a rich one, may have.
type media struct {
	Photo     []attachment `json:"photo"` // in several sizes, the largest last
	Document  *attachment  `json:"document"`
	Voice     *attachment  `json:"voice"`
	Audio     *attachment  `json:"audio"`
	Video     *attachment  `json:"video"`
	VideoNote *attachment  `json:"video_note"`
}

type attachment struct {
	ID   string `json:"file_id"`
	Name string `json:"file_name"`
	MIME string `json:"mime_type"`
	Size int64  `json:"file_size"`
}

// place leaves out the thread of an ordinary reply, and of a forum's General, which cannot be sent to.
func (m *message) place() place {
	if m.InTopic {
		return place{m.Chat.ID, m.Thread}
	}
	return place{Chat: m.Chat.ID}
}

// written is what its sender wrote.
func (m *message) written() string {
	if m.Rich != nil && m.Text == "" {
		return strings.Join(m.richPage().lines, "\n")
	}
	return m.Text + m.Caption
}

// words is what the message says, in text.
func (m *message) words() string {
	switch {
	case m.Sticker != nil:
		return "[sticker " + m.Sticker.Emoji + "]"
	case m.Location != nil:
		return fmt.Sprintf("[location %g, %g]", m.Location.Latitude, m.Location.Longitude)
	case m.Contact != nil:
		return fmt.Sprintf("[contact %s, %s]", m.Contact.name(), m.Contact.Phone)
	}
	words := []string{m.written()}
	for _, e := range slices.Concat(m.Entities, m.CaptionEntities) {
		if e.URL != "" {
			words = append(words, "[link "+e.URL+"]")
		}
	}
	return strings.Join(words, "\n")
}

func (m *message) files() []chat.File {
	if m.Rich != nil {
		return m.richPage().files
	}
	return m.attached(decimal(m.ID))
}

// attached lists the file, if there is one. One with no name is named after its kind and id.
func (m *media) attached(id string) []chat.File {
	as := func(a *attachment, kind, extension, mime string) []chat.File {
		name := cmp.Or(a.Name, kind+"-"+id+extension)
		return []chat.File{{Name: name, MIME: cmp.Or(a.MIME, mime), Size: a.Size, Ref: a.ID, Voice: a == m.Voice}}
	}
	switch {
	case len(m.Photo) > 0:
		return as(&m.Photo[len(m.Photo)-1], "photo", ".jpg", "image/jpeg")
	case m.Document != nil:
		return as(m.Document, "document", "", "")
	case m.Voice != nil:
		return as(m.Voice, "voice", ".ogg", "audio/ogg")
	case m.Audio != nil:
		return as(m.Audio, "audio", ".mp3", "audio/mpeg")
	case m.Video != nil || m.VideoNote != nil:
		return as(cmp.Or(m.Video, m.VideoNote), "video", ".mp4", "video/mp4")
	}
	return nil
}
