// Package markup renders Markdown for chat services and terminals, and splits
// what is too long for one message.
//
// Markdown is laid out once, as plain text with styled spans. The text is cut,
// and each piece is marked up on its own from a Style's table, so a cut can
// never break the markup.
package markup

import (
	"strings"

	"claw/internal/chat"
)

// A Kind is a way in which a span of text stands out.
type Kind int

// The kinds of span.
const (
	Bold Kind = iota
	Italic
	Strike
	Code
	Link   // its argument is the address
	Block  // monospaced lines
	Source // monospaced lines whose argument is their language
	Quote
	kinds
)

// A Mark surrounds a span. A "$" in it stands for the span's argument.
type Mark struct{ Open, Close string }

// A Style is the markup of one target.
type Style struct {
	Marks [kinds]Mark
	// QuoteLine begins each further line of a quote.
	QuoteLine string
	// Escape, if set, keeps text from being read as markup.
	Escape func(string) string
	// MaxSpans, if set, is the most spans that the target shows in one message: no fewer than there are kinds.
	MaxSpans int
}

// Plain is text without markup. Links keep their addresses.
func Plain() Style {
	return Style{QuoteLine: "> ", Marks: [kinds]Mark{Link: {"", " ($)"}, Quote: {"> ", ""}}}
}

// WhatsApp is the markup of WhatsApp's messages.
func WhatsApp() Style {
	return Style{QuoteLine: "> ", Marks: [kinds]Mark{
		Bold:   {"*", "*"},
		Italic: {"_", "_"},
		Strike: {"~", "~"},
		Code:   {"`", "`"},
		Link:   {"", " ($)"},
		Block:  {"```", "```"},
		Source: {"```", "```"},
		Quote:  {"> ", ""},
	}}
}

// Telegram is the HTML of Telegram's Bot API.
func Telegram() Style {
	return Style{Escape: escapeHTML, MaxSpans: 100, Marks: [kinds]Mark{
		Bold:   {"<b>", "</b>"},
		Italic: {"<i>", "</i>"},
		Strike: {"<s>", "</s>"},
		Code:   {"<code>", "</code>"},
		Link:   {`<a href="$">`, "</a>"},
		Block:  {"<pre>", "</pre>"},
		Source: {`<pre><code class="language-$">`, "</code></pre>"},
		Quote:  {"<blockquote>", "</blockquote>"},
	}}
}

// escapeHTML leaves quotation marks alone: no argument of a span holds one.
func escapeHTML(s string) string {
	return strings.ReplaceAll(strings.ReplaceAll(strings.ReplaceAll(s, "&", "&amp;"), "<", "&lt;"), ">", "&gt;")
}

// A Part is one message's worth of text, in a style's markup and without it.
type Part struct{ Text, Plain string }

// Split renders Markdown in parts, each valid on its own, not blank, and at
// most limit UTF-16 units long both with its markup and without.
func (s Style) Split(markdown string, limit int) []Part { return s.split(layOut(markdown, 0), limit) }

// SplitText cuts text that is not Markdown in the same way.
func SplitText(text string, limit int) []Part { return Plain().split(page{text: text}, limit) }

// Format splits a reply for a gateway.Formatter. Plain is set only in parts
// that hold markup. A file goes with the first part, which is empty if the text
// is longer than captionLimit; whatever ends a reply goes with the last.
func (s Style) Format(reply chat.Reply, limit, captionLimit int) []chat.Reply {
	var parts []Part
	if reply.Markdown {
		parts = s.Split(reply.Text, limit)
	} else {
		parts = SplitText(reply.Text, limit)
	}
	if reply.File != nil && (len(parts) != 1 || parts[0].length() > captionLimit) {
		parts = append([]Part{{}}, parts...)
	}
	replies := make([]chat.Reply, len(parts))
	for i, part := range parts {
		r := reply
		r.Text = part.Text
		if part.Plain != part.Text {
			r.Plain = part.Plain
		}
		if i > 0 {
			r.File, r.Open = nil, nil
		}
		if i < len(parts)-1 {
			r.Buttons, r.Final, r.Hangup = nil, false, false
		}
		replies[i] = r
	}
	return replies
}

// A page is text as it is read, with its spans in the order in which they open. Spans nest.
type page struct {
	text  string
	spans []span
}

type span struct {
	kind       Kind
	start, end int
	argument   string
}

// mark writes a page in the style's markup.
func (s Style) mark(p page) string {
	if len(p.spans) == 0 {
		return s.escape(p.text)
	}
	var out strings.Builder
	out.Grow(len(p.text) + 16*len(p.spans))
	open := make([]span, 0, kinds)
	at, quoteEnd := 0, 0
	writeTo := func(end int) {
		text := s.escape(p.text[at:end])
		if at < quoteEnd {
			text = strings.ReplaceAll(text, "\n", "\n"+s.QuoteLine)
		}
		out.WriteString(text)
		at = end
	}
	advance := func(to int) {
		for len(open) > 0 && open[len(open)-1].end <= to {
			inner := open[len(open)-1]
			open = open[:len(open)-1]
			writeTo(inner.end)
			out.WriteString(s.fill(s.Marks[inner.kind].Close, inner))
		}
		writeTo(to)
	}
	for _, next := range p.spans {
		advance(next.start)
		out.WriteString(s.fill(s.Marks[next.kind].Open, next))
		open = append(open, next)
		if next.kind == Quote {
			quoteEnd = next.end
		}
	}
	advance(len(p.text))
	return out.String()
}

func (s Style) fill(mark string, of span) string {
	if before, after, found := strings.Cut(mark, "$"); found {
		return before + s.escape(of.argument) + after
	}
	return mark
}

func (s Style) escape(text string) string {
	if s.Escape == nil {
		return text
	}
	return s.Escape(text)
}
