package telegram

import (
	"cmp"
	"strconv"
	"strings"

	"claw/internal/chat"
)

const (
	maxRichFiles  = 10 // as in an album
	maxRichIndent = 20
)

// A richBlock is a rich message, or a block, list item or table cell of one. Telegram's apps send
// formatted text, such as a paste from a web page, as a rich message, which has no plain text.
type richBlock struct {
	Type   string        `json:"type"`
	Blocks []richBlock   `json:"blocks"`
	Items  []richBlock   `json:"items"`
	Cells  [][]richBlock `json:"cells"`
	media

	Label    string `json:"label"`
	Checkbox bool   `json:"has_checkbox"`
	Checked  bool   `json:"is_checked"`

	// Each of these is a string, an object that styles one, or a list of those.
	Text       any `json:"text"`
	Summary    any `json:"summary"`
	Expression any `json:"expression"`
	Caption    any `json:"caption"`
	Credit     any `json:"credit"`
}

// A richPage is a rich message as lines of plain text, and its files.
type richPage struct {
	id     string // of the message
	lines  []string
	files  []chat.File
	marker string // of the list item whose first line is still to come
}

func (m *message) richPage() richPage {
	p := richPage{id: decimal(m.ID)}
	p.add(m.Rich, 0)
	return p
}

func (p *richPage) add(b *richBlock, indent int) {
	p.addLine(indent, plainText([]any{b.Summary, b.Text, b.Expression}))
	for i := range b.Blocks {
		p.add(&b.Blocks[i], indent)
	}
	for i := range b.Items {
		p.marker = b.Items[i].listMarker()
		p.add(&b.Items[i], indent+1)
	}
	for _, row := range b.Cells {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = plainText(cell.Text)
		}
		p.addLine(indent, strings.Join(cells, " | "))
	}
	if files := b.attached(p.id + "-" + strconv.Itoa(len(p.files)+1)); files != nil {
		p.addLine(indent, "["+b.Type+"]")
		if len(p.files) < maxRichFiles {
			p.files = append(p.files, files...)
		}
	}
	p.addLine(indent, plainText([]any{b.Caption, b.Credit}))
}

func (b *richBlock) listMarker() string {
	marker := cmp.Or(b.Label, "•") + " "
	switch {
	case b.Checked:
		return marker + "[x] "
	case b.Checkbox:
		return marker + "[ ] "
	}
	return marker
}

func (p *richPage) addLine(indent int, text string) {
	if text == "" {
		return
	}
	if p.marker != "" {
		indent-- // the marker stands in the margin
	}
	p.lines = append(p.lines, strings.Repeat("  ", min(max(indent, 0), maxRichIndent))+p.marker+text)
	p.marker = ""
}

// plainText drops the styles of a rich text, and keeps its words and addresses.
func plainText(rich any) string {
	var out strings.Builder
	var write func(any)
	write = func(rich any) {
		switch rich := rich.(type) {
		case string:
			out.WriteString(rich)
		case []any:
			for _, piece := range rich {
				write(piece)
			}
		case object:
			write([]any{rich["text"], rich["alternative_text"], rich["expression"]})
			for _, aside := range []any{rich["url"], rich["credit"]} {
				if aside != nil {
					write([]any{" (", aside, ")"})
				}
			}
		}
	}
	write(rich)
	return out.String()
}
