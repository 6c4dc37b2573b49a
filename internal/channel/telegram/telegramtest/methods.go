package telegramtest

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf16"
)

// A Message is one that the bot has sent, as it stands now.
type Message struct {
	ID, Chat, Topic, ReplyTo int64
	Text                     string            // or caption, as a person reads it
	HTML                     string            // as sent, if it had markup
	Buttons                  map[string]string // their data, by label
	FileName, File           string            // File is the content
	IsPhoto, Deleted         bool
	Edits                    int
}

func (m Message) object() Object {
	message := Object{"message_id": m.ID, "date": time.Now().Unix(), "chat": Chat(m.Chat), "from": Bot(), "text": m.Text}
	if m.Topic != 0 {
		message["message_thread_id"], message["is_topic_message"] = m.Topic, true
	}
	return message
}

type chatState struct {
	menu     string
	messages []Message
	read     int // how many of them Next has returned
	topics   map[string]bool
	movedTo  int64
}

func (s *Server) chat(id int64) *chatState {
	if s.chats[id] == nil {
		s.chats[id] = &chatState{topics: map[string]bool{}}
	}
	return s.chats[id]
}

// Messages lists what the bot has sent to a chat, in order.
func (s *Server) Messages(chat int64) []Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.chat(chat).messages)
}

// Next waits for the first message in a chat that it has not returned before.
func (s *Server) Next(ctx context.Context, chat int64) (m Message, err error) {
	err = s.Wait(ctx, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		c := s.chat(chat)
		if c.read == len(c.messages) {
			return false
		}
		m = c.messages[c.read]
		c.read++
		return true
	})
	if err != nil {
		err = fmt.Errorf("no further message came to chat %d: %w", chat, err)
	}
	return m, err
}

// Migrate turns a group into a supergroup, without the service message that announces it.
func (s *Server) Migrate(from, to int64) { s.change(func() { s.chat(from).movedTo = to }) }

// Menu is the commands, in JSON, that a chat is offered.
func (s *Server) Menu(chat int64) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.chat(chat).menu, s.chat(0).menu)
}

// carryOut runs any call but a poll, with the lock held.
func (s *Server) carryOut(call Call) (any, *Error) {
	switch call.Method {
	case "getMe":
		return Bot(), nil
	case "deleteWebhook":
		s.webhook = false
		return true, nil
	case "answerCallbackQuery":
		return true, refuseIf(call.Params["callback_query_id"] == "", "query ID is invalid")
	case "setMyCommands":
		if refusal := checkMenu(call.Params["commands"]); refusal != nil {
			return nil, refusal
		}
		fallthrough
	case "deleteMyCommands":
		var scope struct {
			Chat int64 `json:"chat_id"`
		}
		_ = json.Unmarshal([]byte(call.Params["scope"]), &scope) // without one it is everyone's
		s.chat(scope.Chat).menu = call.Params["commands"]
		return true, nil
	case "getFile":
		content, found := s.files[call.Params["file_id"]]
		if !found {
			return nil, BadRequest("invalid file_id")
		}
		return Object{"file_path": "files/" + call.Params["file_id"]}, refuseIf(len(content) > 20<<20, "file is too big")
	case "sendChatAction":
		return true, s.checkPlace(call)
	case "sendMessageDraft":
		_, refusal := s.compose(call)
		if refusal == nil {
			refusal = refuseIf(call.Int("chat_id") < 0 || call.Int("draft_id") == 0, "TEXTDRAFT_PEER_INVALID")
		}
		return true, refusal
	case "sendMessage", "sendPhoto", "sendDocument":
		m, refusal := s.compose(call)
		if refusal != nil {
			return nil, refusal
		}
		s.lastID++
		m.ID = s.lastID
		s.chat(m.Chat).messages = append(s.chat(m.Chat).messages, m)
		return m.object(), nil
	case "editMessageText", "editMessageReplyMarkup", "deleteMessage":
		return s.alter(call)
	}
	return nil, &Error{Code: http.StatusNotFound, Description: "Not Found"}
}

func refuseIf(bad bool, description string) *Error {
	if bad {
		return BadRequest("%s", description)
	}
	return nil
}

func (s *Server) checkPlace(call Call) *Error {
	c := s.chat(call.Int("chat_id"))
	topic, inTopic := call.Params["message_thread_id"]
	switch {
	case call.Int("chat_id") == 0:
		return BadRequest("chat not found")
	case c.movedTo != 0:
		return &Error{http.StatusBadRequest, "Bad Request: group chat was upgraded to a supergroup chat", Object{"migrate_to_chat_id": c.movedTo}}
	}
	return refuseIf(inTopic && !c.topics[topic], "message thread not found")
}

// compose checks what a call would send.
func (s *Server) compose(call Call) (m Message, refusal *Error) {
	if refusal = s.checkPlace(call); refusal != nil {
		return m, refusal
	}
	m = Message{
		Chat: call.Int("chat_id"), Topic: call.Int("message_thread_id"), Text: call.Params["text"],
		FileName: call.FileName, File: call.Params["photo"] + call.Params["document"], IsPhoto: call.Method == "sendPhoto",
	}
	limit, isFile := 4096, m.IsPhoto || call.Method == "sendDocument"
	if isFile {
		limit, m.Text = 1024, call.Params["caption"]
	}
	if len(m.Text) > 32<<10 {
		return m, BadRequest("text is too long")
	}
	if call.Params["parse_mode"] == "HTML" {
		shown, err := ParseHTML(m.Text)
		if err != nil {
			return m, BadRequest("can't parse entities: %v", err)
		}
		m.HTML, m.Text = m.Text, shown
	}
	switch {
	case len(utf16.Encode([]rune(m.Text))) > limit:
		return m, BadRequest("message is too long")
	case strings.TrimSpace(m.Text) == "" && !isFile && call.Method != "sendMessageDraft":
		return m, BadRequest("message text is empty")
	case isFile && m.File == "":
		return m, BadRequest("file must be non-empty")
	case len(m.File) > 50<<20:
		return m, &Error{Code: http.StatusRequestEntityTooLarge, Description: "Request Entity Too Large"}
	case m.IsPhoto && (len(m.File) > 10<<20 || !strings.HasPrefix(http.DetectContentType([]byte(m.File)), "image/")):
		return m, BadRequest("IMAGE_PROCESS_FAILED")
	}
	var replyTo struct {
		ID int64 `json:"message_id"`
	}
	if raw, ok := call.Params["reply_parameters"]; ok && json.Unmarshal([]byte(raw), &replyTo) != nil {
		return m, BadRequest("can't parse reply parameters JSON object")
	}
	m.ReplyTo = replyTo.ID
	m.Buttons, refusal = readButtons(call)
	return m, refusal
}

func readButtons(call Call) (map[string]string, *Error) {
	raw, ok := call.Params["reply_markup"]
	if !ok {
		return nil, nil
	}
	var markup struct {
		Rows [][]map[string]string `json:"inline_keyboard"`
	}
	if json.Unmarshal([]byte(raw), &markup) != nil || markup.Rows == nil {
		return nil, BadRequest("can't parse reply keyboard markup JSON object")
	}
	buttons := map[string]string{}
	for _, button := range slices.Concat(markup.Rows...) {
		data := button["callback_data"]
		if button["text"] == "" || data == "" || len(data) > 64 {
			return nil, BadRequest("BUTTON_DATA_INVALID")
		}
		buttons[button["text"]] = data
	}
	return buttons, nil
}

func (s *Server) alter(call Call) (any, *Error) {
	messages := s.chat(call.Int("chat_id")).messages
	i := slices.IndexFunc(messages, func(m Message) bool { return m.ID == call.Int("message_id") && !m.Deleted })
	if i < 0 {
		return nil, BadRequest("message to edit not found")
	}
	m := &messages[i]
	switch call.Method {
	case "deleteMessage":
		m.Deleted = true
		return true, nil
	case "editMessageReplyMarkup":
		buttons, refusal := readButtons(call)
		if refusal == nil {
			m.Buttons = buttons
		}
		return m.object(), refusal
	}
	edit, refusal := s.compose(call)
	if refusal != nil {
		return nil, refusal
	}
	if edit.Text == m.Text && edit.HTML == m.HTML && len(edit.Buttons)+len(m.Buttons) == 0 {
		return nil, BadRequest("message is not modified: specified new message content and reply markup are exactly the same")
	}
	m.Text, m.HTML, m.Buttons = edit.Text, edit.HTML, edit.Buttons
	m.Edits++
	return m.object(), nil
}

func checkMenu(commands string) *Error {
	var menu []struct{ Command, Description string }
	if json.Unmarshal([]byte(commands), &menu) != nil || len(menu) > 100 {
		return BadRequest("can't parse commands")
	}
	name := regexp.MustCompile(`^[a-z0-9_]{1,32}$`)
	for _, line := range menu {
		if !name.MatchString(line.Command) || line.Description == "" || len([]rune(line.Description)) > 256 {
			return BadRequest("BOT_COMMAND_INVALID")
		}
	}
	return nil
}
