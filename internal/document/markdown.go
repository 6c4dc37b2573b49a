package document

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// A writer puts off spaces, line breaks and opening marks until text follows, so empty elements leave no trace.
type writer struct {
	base   *url.URL
	out    []byte
	indent string // starts each line
	breaks int
	space  bool
	marks  string
	inRow  bool
	lists  int
}

const (
	maxIndent = 40
	maxSpan   = 20   // columns of one cell
	maxLink   = 2000 // bytes; each link repeats the page's base
)

func (w *writer) put(s string) {
	switch {
	case len(w.out) == 0:
		w.out = append(w.out, w.indent...)
	case w.breaks > 0 && !w.inRow:
		w.out = append(append(w.out, "\n\n"[:w.breaks]...), w.indent...)
	case w.space || w.breaks > 0:
		w.out = append(w.out, ' ')
	}
	w.out = append(append(w.out, w.marks...), s...)
	w.breaks, w.space, w.marks = 0, false, ""
}

func (w *writer) text(s string) {
	w.space = w.space || strings.TrimLeftFunc(s, unicode.IsSpace) != s
	for word := range strings.FieldsSeq(s) {
		if w.inRow {
			word = strings.ReplaceAll(word, "|", `\|`)
		}
		w.put(word)
		w.space = true
	}
	if s != "" {
		w.space = strings.TrimRightFunc(s, unicode.IsSpace) != s
	}
}

// gap asks for a new line or paragraph, unless a mark such as a bullet still waits for its text.
func (w *writer) gap(lines int) {
	if w.marks == "" {
		w.breaks = max(w.breaks, lines)
	}
}

func (w *writer) children(n *html.Node) {
	for child := range n.ChildNodes() {
		if child.Type == html.TextNode {
			w.text(child.Data)
		} else if child.Type == html.ElementNode && !skipped(child) {
			w.element(child)
		}
	}
}

func (w *writer) between(opening string, n *html.Node, closing string) {
	before, marks := len(w.out), w.marks
	w.marks += opening
	w.children(n)
	if len(w.out) == before {
		w.marks = marks
	} else {
		w.out = append(w.out, closing...)
	}
}

func (w *writer) indented(by string, write func()) {
	outer := w.indent
	if len(outer) < maxIndent {
		w.indent += by
	}
	write()
	w.indent = outer
}

func (w *writer) element(n *html.Node) {
	switch n.DataAtom {
	case atom.H1, atom.H2, atom.H3, atom.H4, atom.H5, atom.H6:
		w.gap(2)
		w.between(strings.Repeat("#", int(n.Data[1]-'0'))+" ", n, "")
		w.gap(2)
	case atom.P, atom.Section, atom.Article, atom.Header, atom.Footer, atom.Aside, atom.Figure, atom.Dl, atom.Details, atom.Hr:
		w.gap(2)
		w.children(n)
		w.gap(2)
	case atom.Div, atom.Br, atom.Dt, atom.Dd, atom.Li, atom.Tr, atom.Td, atom.Th, atom.Summary, atom.Figcaption, atom.Caption, atom.Address, atom.Button:
		w.gap(1)
		w.children(n)
		w.gap(1)
	case atom.Blockquote:
		w.gap(2)
		w.indented("> ", func() { w.children(n) })
		w.gap(2)
	case atom.Ul, atom.Ol:
		w.list(n)
	case atom.Table:
		w.table(n)
	case atom.Pre:
		w.code(strings.Trim(plain(n), "\n"))
	case atom.B, atom.Strong:
		w.between("**", n, "**")
	case atom.I, atom.Em:
		w.between("*", n, "*")
	case atom.S, atom.Del, atom.Strike:
		w.between("~~", n, "~~")
	case atom.Sup:
		w.between("^", n, "")
	case atom.Code, atom.Kbd:
		w.between("`", n, "`")
	case atom.A:
		if target := w.link(attribute(n, "href")); target != "" {
			w.between("[", n, "]("+target+")")
		} else {
			w.children(n)
		}
	case atom.Img:
		if alt := attribute(n, "alt"); alt != "" {
			w.text(" (image: " + alt + ") ")
		}
	default:
		w.children(n)
	}
}

func (w *writer) link(href string) string {
	target, err := url.Parse(href)
	if err != nil || href == "" || href[0] == '#' || !slices.Contains([]string{"", "http", "https", "mailto"}, target.Scheme) {
		return ""
	}
	if w.base != nil {
		target = w.base.ResolveReference(target)
	}
	if address := target.String(); len(address) <= maxLink {
		return address
	}
	return ""
}

func (w *writer) code(content string) {
	if strings.TrimSpace(content) == "" {
		return
	}
	fence := "```"
	if strings.Contains(content, fence) {
		fence = "~~~~"
	}
	w.gap(2)
	w.put(fence)
	for line := range strings.SplitSeq(content+"\n"+fence, "\n") {
		w.breaks = 1
		w.put(line)
	}
	w.gap(2)
}

func (w *writer) list(n *html.Node) {
	number, err := strconv.Atoi(attribute(n, "start"))
	if err != nil {
		number = 1
	}
	around, by := 2, ""
	if w.lists > 0 {
		around, by = 1, "  "
	}
	w.gap(around)
	w.lists++
	w.indented(by, func() {
		for item := range n.ChildNodes() {
			switch {
			case item.Type == html.TextNode:
				w.text(item.Data)
			case item.Type != html.ElementNode || skipped(item):
			case item.DataAtom != atom.Li:
				w.element(item)
			case n.DataAtom == atom.Ol:
				w.gap(1)
				w.between(strconv.Itoa(number)+". ", item, "")
				number++
			default:
				w.gap(1)
				w.between("- ", item, "")
			}
		}
	})
	w.lists--
	w.gap(around)
}

// table writes rows of data as a table. One that holds tables or headings is the page's layout.
func (w *writer) table(n *html.Node) {
	var rows []*html.Node
	w.gap(2)
	defer w.gap(2)
	for inner := range shown(n) {
		switch inner.DataAtom {
		case atom.Table, atom.H1, atom.H2:
			w.children(n)
			return
		case atom.Tr, atom.Caption:
			rows = append(rows, inner)
		}
	}
	ruled := false
	for _, row := range rows {
		if row.DataAtom == atom.Caption {
			w.element(row)
		} else if cells := w.row(row); !ruled {
			w.put("|" + strings.Repeat(" --- |", cells))
			w.breaks, ruled = 1, true
		}
	}
}

func (w *writer) row(row *html.Node) (cells int) {
	w.put("|")
	w.inRow = true
	for cell := range row.ChildNodes() {
		isCell := cell.DataAtom == atom.Td || cell.DataAtom == atom.Th
		if !isCell || skipped(cell) {
			continue
		}
		w.space = true
		w.children(cell)
		span, _ := strconv.Atoi(attribute(cell, "colspan"))
		for range min(max(span, 1), maxSpan) {
			w.space = true
			w.put("|")
			cells++
		}
	}
	w.inRow, w.breaks = false, 1
	return cells
}
