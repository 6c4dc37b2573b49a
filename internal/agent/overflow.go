package agent

import (
	"fmt"
	"strings"

	"claw/internal/chat"
)

// shorten keeps the head and tail of a text that passes a number of tokens, and puts all of it into a workspace file.
func (a *Agent) shorten(user chat.User, conversation, space, whole string, tokens int) string {
	if len(whole) <= tokens {
		return whole
	}
	guess := sizeOf(whole).guess
	if guess <= tokens {
		return whole
	}
	path := overflowFolder(conversation) + "/" + fingerprint(whole) + ".txt"
	where := "All of it is in " + path + ", to be read in parts."
	if err := a.Spaces.WriteFor(user, space, path, whole); err != nil {
		where = "It could not be saved: " + err.Error()
	}
	keep := len(whole) / 4 * 3 * tokens / guess
	return headAndTail(whole, keep, fmt.Sprintf("[Cut: %d of %d bytes are left out. %s]", len(whole)-keep, len(whole), where))
}

// overflowFolder holds a conversation's texts that were too long for its log.
func overflowFolder(conversation string) string { return "overflow/" + fingerprint(conversation) }

func headAndTail(s string, keep int, gap string) string {
	if len(s) <= keep {
		return s
	}
	return strings.ToValidUTF8(s[:keep*2/3]+"\n"+gap+"\n"+s[len(s)-keep/3:], "")
}

func (a *Agent) removeOverflow(conversation, space string) error {
	root, err := a.Spaces.Root(space)
	if err != nil {
		return err
	}
	defer root.Close()
	return root.RemoveAll(overflowFolder(conversation))
}
