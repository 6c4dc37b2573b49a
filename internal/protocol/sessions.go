package protocol

import (
	"time"

	"claw/internal/chat"
)

// A Command is an item of GET /commands.
type Command struct {
	Name  string `json:"name"` // without its slash
	Usage string `json:"usage,omitempty"`
	Help  string `json:"help"`
}

// Commands answers GET /commands.
type Commands struct {
	Commands []Command `json:"commands"`
}

// A Session is a conversation held over the chat socket.
type Session struct {
	ID      string    `json:"session_id"`
	Title   string    `json:"title"`
	Updated time.Time `json:"updated_at"`
	Match   string    `json:"match,omitempty"` // in a search: the words around what was found
}

// Sessions answers GET /sessions?q=&limit=, with the last used first.
type Sessions struct {
	Sessions []Session `json:"sessions"`
}

// A Transcript answers GET /sessions/{id}/messages?before=&limit=.
type Transcript struct {
	// Messages are of turns that have ended, oldest first.
	Messages []Message `json:"messages"`
	// Before asks for the page before this one. It is 0 on the oldest page.
	Before int64 `json:"before,omitempty"`
	// Pending and Questions come with the newest page only.
	Pending   []Pending  `json:"pending,omitempty"`
	Questions []Question `json:"questions,omitempty"`
}

// A Message is something said in a conversation.
type Message struct {
	Role  string      `json:"role"` // "user", "assistant", or "note" for what Claw told the conversation
	Text  string      `json:"text"` // Markdown if it is the assistant's
	At    time.Time   `json:"at"`
	Files []chat.File `json:"files,omitempty"`
	Calls []Call      `json:"calls,omitempty"` // made after Text
}

// A Call is a tool's run. Long arguments and results are cut.
type Call struct {
	ID     string `json:"call_id"`
	Tool   string `json:"tool"`
	Args   string `json:"args"`
	Result string `json:"result,omitempty"`
	Ended  bool   `json:"ended"`
	Failed bool   `json:"failed,omitempty"`
}

// A Pending is a user's message that has not been answered in full. The frames
// of its answer carry ID, and give a follower all the text from its start.
type Pending struct {
	Message
	ID string `json:"id"`
	// Steps are what the assistant has finished saying and doing so far.
	Steps []Message `json:"steps,omitempty"`
}

// A Question waits for the user to send one of its buttons' commands.
type Question struct {
	Text    string        `json:"text"`
	Buttons []chat.Button `json:"buttons"`
}

// SessionStatus answers GET /sessions/{id}/status.
type SessionStatus struct {
	Provider string  `json:"provider"` // empty while there is no model
	Model    string  `json:"model"`
	Agent    string  `json:"agent,omitempty"` // the coding agent that is attached, which answers in place of the model
	Tokens   int     `json:"tokens"`
	Window   int     `json:"context_tokens"`
	Spent    float64 `json:"spent_usd"` // today
	Cap      float64 `json:"cap_usd"`
}
