// Package protocol is the wire format of /cli/v1, shared by the gateway and its clients.
package protocol

import "claw/internal/chat"

// Prefix starts the path of every route but /health.
const Prefix = "/cli/v1"

// ConsoleSession is the owner's session that their terminal holds.
const ConsoleSession = "console"

// MaxRequest is the size of the largest Request. It leaves room for chat.MaxText with every byte escaped.
const MaxRequest = 6*chat.MaxText + 1024

// A Request is a frame from the client on the chat socket.
type Request struct {
	Action  string `json:"action"` // "message" or "stop"
	Content string `json:"content,omitempty"`
	// ID, if the client chooses one, makes it safe to send a message again after a lost connection.
	ID string `json:"id,omitempty"`
	// Files are paths in the sender's workspace, to attach to the message.
	Files []string `json:"files,omitempty"`
}

// A Frame is a frame from the gateway on the chat socket.
type Frame struct {
	Type string `json:"type,omitempty"`
	// ID is that of the client's message which the frame belongs to.
	ID        string `json:"id,omitempty"`
	SessionID string `json:"session_id,omitempty"`
	Content   string `json:"content,omitempty"`
	// Plain says that Content is to be shown as it is, not as Markdown.
	Plain   bool          `json:"plain,omitempty"`
	Stage   string        `json:"stage,omitempty"`
	Tool    string        `json:"tool,omitempty"`
	CallID  string        `json:"call_id,omitempty"`
	Detail  string        `json:"detail,omitempty"`
	Level   string        `json:"level,omitempty"`
	Code    string        `json:"code,omitempty"`
	Message string        `json:"message,omitempty"`
	Buttons []chat.Button `json:"buttons,omitempty"`
	File    *chat.File    `json:"file,omitempty"`

	CreditsUsed  *float64 `json:"credits_used,omitempty"`
	BalanceAfter *float64 `json:"balance_after,omitempty"`

	Success *bool  `json:"success,omitempty"`
	Mode    string `json:"mode,omitempty"`
	Usage   *Usage `json:"usage,omitempty"`
}

// The types of Frame. Every message ends with exactly one Complete or one Error.
const (
	Connected = "connected"
	Text      = "assistant_text" // the next piece of the answer
	Status    = "status"         // a tool's progress: Stage is a chat.EventKind, or ToolFailed
	Log       = "log"            // something that is no answer: Level is "notice" or "alert"
	Warning   = "warning"
	Cost      = "cost"
	Complete  = "complete"
	Error     = "error"
)

// ToolFailed is the Stage in place of chat.ToolEnded for a call that has failed.
const ToolFailed = "tool_failed"

// CodeRewound is the Code of a Warning that a stream failed. Its Content is all of the answer
// that still stands. It goes to followers only: other clients just get what they have not seen.
const CodeRewound = "STREAM_RESTARTED"

// Ends reports whether the frame is the last for its message.
func (f Frame) Ends() bool { return f.Type == Complete || f.Type == Error }

// Usage is what a turn used.
type Usage struct {
	chat.Usage
	Credits float64 `json:"total_cost_credits"`
}

// A Problem is the body of a failed HTTP request.
type Problem struct {
	Status  int    `json:"-"`
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (p *Problem) Error() string { return p.Message }

// Tokens answers a login or a refresh.
type Tokens struct {
	AccessToken      string `json:"access_token"`
	RefreshToken     string `json:"refresh_token"`
	ExpiresIn        int64  `json:"expires_in"` // seconds
	RefreshExpiresIn int64  `json:"refresh_expires_in"`
	UserID           string `json:"user_id"`
}

// A Beacon is the file by which a running gateway tells programs that can read its home how to reach it as the owner.
type Beacon struct {
	URL    string `json:"url"`
	Secret string `json:"secret"` // good as a refresh token while this gateway runs
}

// BeaconFile is the Beacon's name in the home.
const BeaconFile = "gateway.json"
