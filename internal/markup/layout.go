package markup

import (
	"bytes"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/text"
	"github.com/yuin/goldmark/util"
)

// maxAddress is the longest address that hides behind a link's label. A longer one is written out, and so can be split.
const maxAddress = 1000

// layOut turns Markdown into a page. Markdown that would show nothing, such as a lone "#", is taken as text.
// Columns is the width of a terminal, or 0 for a chat.
func layOut(markdown string, columns int) page {
	if !isProse(markdown) && !isTooCostly(markdown) {
		w := writer{source: []byte(strings.ReplaceAll(markdown, "\r\n", "\n")), text: make([]byte, 0, len(markdown)), columns: columns}
		w.blocks(markdownParser().Parse(text.NewReader(w.source)), "\n\n")
		if len(bytes.TrimSpace(w.text)) > 0 {
			return page{string(w.text), w.spans}
		}
	}
	return page{text: strings.TrimRight(markdown, " \n")}
}

// A writer walks a Markdown tree and collects its page.
type writer struct {
	source []byte
	text   []byte
	spans  []span
	inside [kinds]bool
	indent string // begins each line, within lists and inner quotes
	inCell bool

	columns int // of a terminal, which shows every address and has room for wider grids
}

func (w *writer) write(s string) { w.text = append(w.text, s...) }

// styled makes a span of what body writes. No target can nest a kind in itself.
func (w *writer) styled(kind Kind, argument string, body func()) {
	if w.inside[kind] {
		body()
		return
	}
	i := len(w.spans)
	w.spans = append(w.spans, span{kind: kind, start: len(w.text), argument: argument})
	w.inside[kind] = true
	body()
	w.inside[kind] = false
	w.spans[i].end = len(w.text)
	if w.spans[i].start == len(w.text) {
		w.spans = w.spans[:i]
	}
}

func (w *writer) blocks(parent ast.Node, gap string) {
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		if n != parent.FirstChild() {
			w.write(gap)
			if !n.IsRaw() { // code keeps its own indentation, so that it can be copied
				w.write(w.indent)
			}
		}
		w.block(n)
	}
}

// indented writes a container's blocks with a first line that begins with marker, and further ones with indent.
func (w *writer) indented(n ast.Node, marker, indent, gap string) {
	outer := w.indent
	w.write(marker)
	w.indent += indent
	w.blocks(n, gap)
	w.indent = outer
}

func (w *writer) block(n ast.Node) {
	switch n := n.(type) {
	case *ast.Heading:
		w.styled(Bold, "", func() { w.inlines(n) })
	case *ast.ThematicBreak:
		w.write("———")
	case *ast.CodeBlock:
		w.code(n, "")
	case *ast.FencedCodeBlock:
		w.code(n, string(n.Language(w.source)))
	case *ast.Blockquote:
		if w.inside[Quote] {
			w.indented(n, "> ", "> ", "\n")
		} else {
			w.styled(Quote, "", func() { w.blocks(n, "\n\n") })
		}
	case *ast.List:
		w.list(n)
	case *table:
		w.table(n)
	default:
		w.inlines(n)
	}
}

func (w *writer) code(n ast.Node, language string) {
	kind := Source
	if language == "" || len(language) > 32 || strings.ContainsAny(language, `"'`) {
		kind, language = Block, ""
	}
	w.styled(kind, language, func() { w.text = append(w.text, bytes.Trim(n.Lines().Value(w.source), "\n")...) })
}

func (w *writer) list(list *ast.List) {
	gap := "\n\n"
	if list.IsTight {
		gap = "\n"
	}
	number := list.Start
	for item := list.FirstChild(); item != nil; item = item.NextSibling() {
		if item != list.FirstChild() {
			w.write(gap + w.indent)
		}
		marker := "• "
		if list.IsOrdered() {
			marker = strconv.Itoa(w.itemNumber(list, item, number)) + ". "
			number++
		}
		w.indented(item, marker, strings.Repeat(" ", utf8.RuneCountInString(marker)), gap)
	}
}

// itemNumber keeps the number that the author wrote, which may be a year or a
// rank, unless it repeats the first, as Markdown allows.
func (w *writer) itemNumber(list *ast.List, item ast.Node, counted int) int {
	line := bytes.TrimLeft(w.source[min(max(item.Pos(), 0), len(w.source)):], " \t")
	digits := line[:len(line)-len(bytes.TrimLeft(line, "0123456789"))]
	if written, err := strconv.Atoi(string(digits)); err == nil && written != list.Start {
		return written
	}
	return counted
}

func (w *writer) inlines(parent ast.Node) {
	for n := parent.FirstChild(); n != nil; n = n.NextSibling() {
		switch n := n.(type) {
		case *ast.Text:
			w.words(n)
		case *ast.CodeSpan:
			w.styled(Code, "", func() { w.inlines(n) })
		case *struck:
			w.styled(Strike, "", func() { w.inlines(n) })
		case *ast.Emphasis:
			kind := Italic
			if n.Level == 2 {
				kind = Bold
			}
			w.styled(kind, "", func() { w.inlines(n) })
		case *ast.Link:
			w.link(n, n.Destination)
		case *ast.Image:
			w.link(n, n.Destination)
		case *ast.AutoLink:
			w.text = append(w.text, n.Label(w.source)...)
		}
	}
}

func (w *writer) words(n *ast.Text) {
	words := n.Value(w.source)
	switch {
	case w.inCell && n.IsRaw():
		words = bytes.ReplaceAll(words, []byte(`\|`), []byte("|"))
	case w.inCell: // a cell has no other way to break a line
		words = unescape(bytes.ReplaceAll(words, []byte("<br>"), []byte("\n")))
	case !n.IsRaw():
		words = unescape(words)
	}
	w.text = append(w.text, words...)
	if n.SoftLineBreak() || n.HardLineBreak() {
		w.write("\n" + w.indent)
	}
}

// link writes out any address that a chat would not open, such as a file's path.
func (w *writer) link(n ast.Node, destination []byte) {
	address, start := string(unescape(destination)), len(w.text)
	if canHide(address) && !w.inside[Link] && w.columns == 0 {
		i := len(w.spans)
		w.styled(Link, address, func() { w.inlines(n) })
		if string(w.text[start:]) == address {
			w.spans = slices.Delete(w.spans, i, i+1)
		} else if len(bytes.TrimSpace(w.text[start:])) == 0 {
			w.write(address)
		}
		return
	}
	w.inlines(n)
	if address != "" && string(w.text[start:]) != address {
		w.write(" (" + address + ")")
	}
}

// canHide reports whether an address may stand behind a label. Telegram keeps only the label of a link
// that is not to the web, or whose host has no dot.
func canHide(address string) bool {
	u, err := url.Parse(address)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || !strings.Contains(u.Hostname(), ".") {
		return false
	}
	return len(escapeHTML(address)) <= maxAddress && !strings.ContainsAny(address, "\" \n")
}

// unescape resolves backslash escapes and character references.
func unescape(s []byte) []byte {
	if !bytes.ContainsAny(s, `\&`) {
		return s
	}
	resolve := func(s []byte) []byte { return util.ResolveEntityNames(util.ResolveNumericReferences(s)) }
	var out []byte
	start := 0
	for i := 0; i+1 < len(s); i++ {
		if s[i] == '\\' && util.IsPunct(s[i+1]) {
			out = append(append(out, resolve(s[start:i])...), s[i+1])
			i++
			start = i + 1
		}
	}
	return append(out, resolve(s[start:])...)
}
