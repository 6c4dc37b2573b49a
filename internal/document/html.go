package document

import (
	"io"
	"iter"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// writeMarkdown renders what a reader came for: a page's main part, without menus, scripts and hidden text.
func writeMarkdown(out io.Writer, source io.Reader, address string) error {
	page, err := html.Parse(source)
	if err != nil {
		return err
	}
	base, err := url.Parse(address)
	if err != nil || !base.IsAbs() {
		base = nil
	}
	var title string
	for n := range page.Descendants() {
		switch {
		case n.DataAtom == atom.Title && n.Namespace == "" && title == "":
			title = strings.Join(strings.Fields(plain(n)), " ")
		case n.DataAtom == atom.Base && base != nil:
			if stated, err := base.Parse(attribute(n, "href")); err == nil && len(stated.String()) <= maxLink {
				base = stated
			}
		}
	}
	w := &writer{base: base}
	for n := range shown(page) {
		if n.DataAtom == atom.Main || attribute(n, "role") == "main" {
			w.children(n)
			break
		}
	}
	if len(w.out) == 0 {
		w.children(page)
	}
	body := string(w.out)
	if title != "" && !strings.HasPrefix(body, "# ") {
		body = "# " + title + "\n\n" + body
	}
	_, err = io.WriteString(out, body)
	return err
}

func attribute(n *html.Node, name string) string {
	value, _ := lookup(n, name)
	return value
}

func lookup(n *html.Node, name string) (string, bool) {
	i := slices.IndexFunc(n.Attr, func(a html.Attribute) bool { return a.Key == name })
	if i < 0 {
		return "", false
	}
	return strings.TrimSpace(n.Attr[i].Val), true
}

// shown yields what is inside a node, less what is skipped.
func shown(n *html.Node) iter.Seq[*html.Node] {
	return func(yield func(*html.Node) bool) { walkShown(n, yield) }
}

func walkShown(n *html.Node, yield func(*html.Node) bool) bool {
	for child := range n.ChildNodes() {
		if skipped(child) {
			continue
		}
		if !yield(child) || !walkShown(child, yield) {
			return false
		}
	}
	return true
}

// plain is all the text in a node, as it was typed.
func plain(n *html.Node) string {
	var all strings.Builder
	for inner := range shown(n) {
		if inner.Type == html.TextNode {
			all.WriteString(inner.Data)
		} else if inner.DataAtom == atom.Br {
			all.WriteByte('\n')
		}
	}
	return all.String()
}

func skipped(n *html.Node) bool {
	switch n.DataAtom {
	case atom.Head, atom.Script, atom.Style, atom.Noscript, atom.Template, atom.Svg, atom.Iframe, atom.Nav, atom.Select, atom.Dialog:
		return true
	}
	role, style := attribute(n, "role"), strings.ReplaceAll(strings.ToLower(attribute(n, "style")), " ", "")
	until, hidden := lookup(n, "hidden")
	if hidden && until != "until-found" {
		return true
	}
	return role == "navigation" || role == "search" || strings.Contains(style, "display:none")
}
