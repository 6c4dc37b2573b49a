package chat

import "strings"

// InWords is the reply for a channel that carries only text: a file is named, not sent.
func (r Reply) InWords() string {
	if r.File == nil {
		return r.Text
	}
	return strings.TrimSpace(r.Text + "\n[File: " + r.File.Path + ", in the workspace]")
}
