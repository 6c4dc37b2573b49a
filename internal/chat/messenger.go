package chat

import "fmt"

// This file holds the rules that messengers such as Telegram and WhatsApp share.

// MarkEdited makes m the new wording of an earlier message, whose files have come already. It is never a command.
func (m *Message) MarkEdited() {
	m.Text, m.Files, m.Literal = "[edited an earlier message]\n"+m.Text, nil, true
}

// MarkForwarded says that m is somebody else's words, and so no command. The author may be unknown.
func (m *Message) MarkForwarded(author string) {
	m.Text, m.Literal = "[forwarded"+from(author)+"]\n"+m.Text, true
}

// ReferTo gives m the files of the message that it replies to, unless it has its own. The author may be unknown.
func (m *Message) ReferTo(files []File, author string) {
	if len(m.Files) > 0 || len(files) == 0 {
		return
	}
	m.Files = files
	if files[0].Voice { // its transcript will follow, and is not what the speaker says now
		m.Text += "\n[about this earlier voice note" + from(author) + "]"
	}
}

func from(author string) string {
	if author == "" {
		return ""
	}
	return " from " + author
}

// IsPhoto reports whether a messenger that takes photos of up to limit bytes can show the file as one.
func (f File) IsPhoto(limit int64) bool {
	return (f.MIME == "image/jpeg" || f.MIME == "image/png") && f.Size <= limit
}

// Ranks gives the rank of each source that a channel's configuration names.
func Ranks[ID string | int64](owners, members []ID) map[string]Rank {
	ranks := map[string]Rank{}
	for _, id := range members {
		ranks[fmt.Sprint(id)] = Member
	}
	for _, id := range owners {
		ranks[fmt.Sprint(id)] = Owner
	}
	return ranks
}
