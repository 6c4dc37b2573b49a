package telegramtest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// User is a person, for the "from" of an update.
func User(id int64) Object {
	return Object{"id": id, "is_bot": false, "first_name": fmt.Sprint("User ", id)}
}

// Bot is the bot, for the "from" of a message that is replied to.
func Bot() Object {
	return Object{"id": BotID, "is_bot": true, "first_name": "Claw", "username": Username}
}

// Chat is a private chat if id is a user's, and a group if it is negative.
func Chat(id int64) Object {
	if id < 0 {
		return Object{"id": id, "type": "supergroup", "title": "Group"}
	}
	return Object{"id": id, "type": "private", "first_name": User(id)["first_name"]}
}

// Say has a user write in their private chat. It returns the update, which Offer takes again.
func (s *Server) Say(user int64, text string) Object { return s.Post(user, user, Object{"text": text}) }

// Post has a user send a message with any fields. It returns the update.
// A topic exists once a message has been posted in it.
func (s *Server) Post(chat, user int64, fields Object) Object {
	message := Object{"date": time.Now().Unix(), "chat": Chat(chat), "from": User(user)}
	update := Object{"message": message}
	s.change(func() {
		message["message_id"] = s.lastID + 1
		maps.Copy(message, fields)
		if message["is_topic_message"] == true {
			s.chat(chat).topics[fmt.Sprint(message["message_thread_id"])] = true
		}
		s.offer(update)
	})
	return update
}

// Press has a user press the button with this label.
func (s *Server) Press(user int64, m Message, label string) error {
	data, ok := m.Buttons[label]
	if !ok {
		return fmt.Errorf("no button %q among %v", label, m.Buttons)
	}
	s.Offer(Object{"callback_query": Object{"id": fmt.Sprint("press-", m.ID), "from": User(user), "data": data, "message": m.object()}})
	return nil
}

// Offer queues an update of any kind. One without an update_id gets the next.
func (s *Server) Offer(update Object) { s.change(func() { s.offer(update) }) }

func (s *Server) offer(update Object) {
	if _, ok := update["update_id"].(int64); !ok {
		s.lastID++
		update["update_id"] = s.lastID
	}
	s.pending = append(s.pending, update)
}

// Unconfirmed counts the updates that Telegram would still offer.
func (s *Server) Unconfirmed() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.pending)
}

// Upload stores a file, and returns it for the "document", "voice" or "photo" of a message.
func (s *Server) Upload(content []byte, fields Object) Object {
	file := Object{"file_size": len(content)}
	maps.Copy(file, fields)
	s.change(func() {
		id := fmt.Sprint("file-", len(s.files))
		s.files[id], file["file_id"] = content, id
	})
	return file
}

func (s *Server) poll(ctx context.Context, call Call) (batch []Object, refusal *Error) {
	var me int
	s.change(func() {
		s.poller++
		me = s.poller
		allowed := call.Params["allowed_updates"]
		s.pending = slices.DeleteFunc(s.pending, func(update Object) bool {
			for kind := range update {
				if kind != "update_id" && len(allowed) > len("[]") && !strings.Contains(allowed, `"`+kind+`"`) {
					return true
				}
			}
			return update["update_id"].(int64) < call.Int("offset")
		})
	})
	ctx, cancel := context.WithTimeout(ctx, time.Duration(min(call.Int("timeout"), 50))*time.Second)
	defer cancel()
	_ = s.Wait(ctx, func() bool { // running out of time is the usual end
		s.mu.Lock()
		defer s.mu.Unlock()
		switch {
		case s.revoked:
			refusal = unauthorized()
		case s.webhook:
			refusal = &Error{Code: http.StatusConflict, Description: "Conflict: can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first"}
		case s.poller != me:
			refusal = Conflict()
		}
		batch = append([]Object{}, s.pending[:min(len(s.pending), int(cmp.Or(call.Int("limit"), 100)), 100)]...)
		return len(batch) > 0 || refusal != nil || s.closed
	})
	return batch, refusal
}
