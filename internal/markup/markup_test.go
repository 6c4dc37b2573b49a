package markup_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"claw/internal/channel/telegram/telegramtest"
	"claw/internal/chat"
	"claw/internal/markup"
	"claw/internal/proptest"
)

func TestTelegram(t *testing.T) {
	for _, c := range []struct{ name, markdown, want string }{
		{"prose", "Hello.\n\nIt is 3 o'clock (\"tea\").\n", "Hello.\n\nIt is 3 o'clock (\"tea\")."},
		{"inline", "**b** *i* ~~s~~ `c<d>` ***both***", "<b>b</b> <i>i</i> <s>s</s> <code>c&lt;d&gt;</code> <i><b>both</b></i>"},
		{"not markup", "a_b_c, 2 * 3 * 4, ~5 to ~7, ~/x", "a_b_c, 2 * 3 * 4, ~5 to ~7, ~/x"},
		{"HTML stays text", "<div>\nVec<T> & <!-- x -->\n</div>", "&lt;div&gt;\nVec&lt;T&gt; &amp; &lt;!-- x --&gt;\n&lt;/div&gt;"},
		{"escapes", `\*a\* &copy; \&amp; C:\Users`, `*a* © &amp;amp; C:\Users`},
		{"heading", "# A **b**\ntext", "<b>A b</b>\n\ntext"},
		{"code", "```go\nif a < b {\n\tx()\n}\n```", "<pre><code class=\"language-go\">if a &lt; b {\n\tx()\n}</code></pre>"},
		{"code that never ends", "```\n**a**", "<pre>**a**</pre>"},
		{"hostile language", "```\"><b>\nx\n```", "<pre>x</pre>"},
		{"link", "[a *b*](https://x.org/?a=1&copy=2)", `<a href="https://x.org/?a=1&amp;copy=2">a <i>b</i></a>`},
		{"link that is its label", "[https://x.org](https://x.org) <https://y.org>", "https://x.org https://y.org"},
		{"link that opens nothing", "[main](src/main.go) [x](javascript:a)", "main (src/main.go) x (javascript:a)"},
		{"link that Telegram drops", "[a](http://localhost:7878/x) [b](mailto:b@x.org)", "a (http://localhost:7878/x) b (mailto:b@x.org)"},
		{"link with a quotation mark", `[a](https://x.org/"onclick)`, `a (https://x.org/"onclick)`},
		{"image", "![](https://x.org/a.png)", "https://x.org/a.png"},
		{"link definition", "See [1].\n\n[1]: https://x.org", "See [1].\n\n[1]: https://x.org"},
		{"lists", "- a\n  b\n  1. c\n  1. d\n- e", "• a\n  b\n  1. c\n  2. d\n• e"},
		{"numbers are kept", "3. c\n2. b\n1. a\n\ntext\n\n1969. Moon\n1989. Wall", "3. c\n2. b\n1. a\n\ntext\n\n1969. Moon\n1989. Wall"},
		{"code in a list", "1. run\n   ```\n   ls\n   ```", "1. run\n<pre>ls</pre>"},
		{"nested quotes", "> a\n> > b\n> > c", "<blockquote>a\n\n&gt; b\n&gt; c</blockquote>"},
		{"CRLF", "**a**\r\nb\r\n\r\n```\r\nc\r\nd\r\n```\r\n", "<b>a</b>\nb\n\n<pre>c\nd</pre>"},
		{"nothing but markup", "#", "#"},
		{"narrow table", "Stock:\n| Fruit | n |\n|---|--:|\n| **fig** | 12 |\n| `a\\|b` | 3 | extra |", "Stock:\n\n<pre>Fruit   n\n─────  ──  ─────\nfig    12\na|b     3  extra</pre>"},
		{"wide letters", "a|b\n--|--\n日本|✅\ne\u0301|x", "<pre>a     b\n────  ──\n日本  ✅\ne\u0301     x</pre>"},
		{
			"wide table", "| Name | Note |\n|-|-|\n| a | " + strings.Repeat("x", 50) + " |\n| *b* | [c](https://c.org)<br>d |",
			"<b>Name:</b> a\n<b>Note:</b> " + strings.Repeat("x", 50) + "\n\n<b>Name:</b> <i>b</i>\n<b>Note:</b> <a href=\"https://c.org\">c</a>\nd",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			if got := markup.Telegram().Render(c.markdown); got != c.want {
				t.Errorf("got  %q\nwant %q", got, c.want)
			}
		})
	}
}

func TestOtherStyles(t *testing.T) {
	const markdown = "# T\n**b** *i* ~~s~~ `c` [l](https://x.org) <&\n\n> q\n> r\n\n```go\nx\n```"
	if got, want := markup.WhatsApp().Render(markdown), "*T*\n\n*b* _i_ ~s~ `c` l (https://x.org) <&\n\n> q\n> r\n\n```x```"; got != want {
		t.Errorf("WhatsApp: got %q, want %q", got, want)
	}
	if got, want := markup.Plain().Render(markdown), "T\n\nb i s c l (https://x.org) <&\n\n> q\n> r\n\nx"; got != want {
		t.Errorf("Plain: got %q, want %q", got, want)
	}
}

func TestSplitPrefersNaturalPlaces(t *testing.T) {
	for text, want := range map[string][]string{
		"aaaaaa\n\nb\nc dddd": {"aaaaaa", "b\nc dddd"},
		"aaaaaa\n  b cccc":    {"aaaaaa", "  b cccc"},
		"aaaaaaaaaa bb":       {"aaaaaaaaaa", "bb"},
		"aaaaaaaaa😀":          {"aaaaaaaaa", "😀"},
		"aaaaaaa👩‍🚀":          {"aaaaaaa", "👩‍🚀"},
		"aaaaaaaaae\u0301":    {"aaaaaaaaa", "e\u0301"},
		" \n ":                nil,
	} {
		var got []string
		for _, part := range markup.SplitText(text, 10) {
			got = append(got, part.Text)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestFormatPutsTheFileFirstAndTheButtonsLast(t *testing.T) {
	reply := chat.Reply{Text: "**aaaa** bbbb cccc dddd", Markdown: true, File: &chat.File{}, Buttons: []chat.Button{{}}, Final: true}
	var got []string
	for _, r := range markup.Telegram().Format(reply, 16, 8) {
		got = append(got, fmt.Sprintf("%q %q %t %d %t", r.Text, r.Plain, r.File != nil, len(r.Buttons), r.Final))
	}
	want := []string{`"" "" true 0 false`, `"<b>aaaa</b> bbbb" "aaaa bbbb" false 0 false`, `"cccc dddd" "" false 1 true`}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func squeeze(s string) string { return strings.Join(strings.Fields(s), "") }

// checkParts holds each part to Telegram's rules, and returns what a person would read.
func checkParts(t rapid.TB, markdown string, limit int) string {
	var read strings.Builder
	for _, part := range markup.Telegram().Split(markdown, limit) {
		shown, err := telegramtest.ParseHTML(part.Text)
		switch {
		case err != nil:
			t.Fatalf("%v in %q", err, part.Text)
		case strings.TrimSpace(shown) == "" || !utf8.ValidString(part.Plain):
			t.Fatalf("bad part %q", part)
		case markup.Length(part.Text) > limit || markup.Length(part.Plain) > limit:
			t.Fatalf("part %q is over %d", part, limit)
		case strings.Count(part.Text, "</")-strings.Count(part.Text, "</code></pre>") > 100:
			t.Fatalf("too many entities in %q", part.Text)
		}
		read.WriteString(shown)
	}
	whole, err := telegramtest.ParseHTML(markup.Telegram().Render(markdown))
	if err != nil || squeeze(whole) != squeeze(read.String()) {
		t.Fatalf("the parts read %q, but the whole %q (%v)", read.String(), whole, err)
	}
	return read.String()
}

// Numbered words are strewn among markup of every kind. Each must be read afterwards.
func TestAnyMarkdownSplitsIntoValidPartsThatLoseNoWord(t *testing.T) {
	pieces := []string{
		"*", "**", "_", "__", "~~", "`", "\n```\n", "\n```go\n", "[", "]", "![", "](https://x.org/?a&b)", "](a/b)", "<", ">", "&", "&amp;", "\\",
		"<b>", "</b>", "\"", " ", "\n", "\n\n", "\r\n", "\t", "\n    ", "\n> ", "> > ", "\n- ", "\n  - ", "\n1. ", "\n# ", "\n---\n",
		"|", " | ", "\n|-|-|\n", "\n\n| a | b |\n|---|--:|\n", "<br>", "😀", "👩‍🚀", "é", "語", strings.Repeat("long ", 60), strings.Repeat("😀", 150), strings.Repeat("**b** ", 40),
	}
	proptest.Check(t, func(t *rapid.T) {
		var markdown strings.Builder
		var words []string
		for i, piece := range rapid.SliceOfN(rapid.SampledFrom(pieces), rapid.IntRange(0, 100).Draw(t, "least"), 200).Draw(t, "pieces") {
			markdown.WriteString(piece)
			// What follows a fence on its line names the language.
			if source := markdown.String(); rapid.Bool().Draw(t, "word") && !isFence(source[strings.LastIndexByte(source, '\n')+1:]) {
				words = append(words, fmt.Sprintf("w%dx", i))
				markdown.WriteString(words[len(words)-1])
			}
		}
		read := checkParts(t, markdown.String(), rapid.SampledFrom([]int{200, 1024, 4096}).Draw(t, "limit"))
		for _, word := range words {
			if !strings.Contains(read, word) {
				t.Fatalf("%s is lost from %q: %q", word, markdown.String(), read)
			}
		}
	})
}

func isFence(line string) bool { return strings.Contains(line, "```") || strings.Contains(line, "~~~") }

func FuzzSplit(f *testing.F) {
	f.Add("# a\n> - *b* [c](https://d.e)\n\n| e | f |\n|-|-|\n| `g` | ~~h~~ |\n\n1. ```go\n\tx\n")
	f.Add("> > a\\* &copy; ![](x) <https://y.org>\n\n3. 語👩‍🚀\n   - b\n\n---\n| a<br>b | [c](https://d.e) |\n|-|-:|\n|" + strings.Repeat("**wide** ", 150))
	f.Fuzz(func(t *testing.T, markdown string) {
		markdown = strings.ToValidUTF8(markdown, "?")
		checkParts(t, markdown, 1200)
		for _, line := range (markup.Terminal{Columns: 12}).Markdown(markdown[markup.Settled(markdown):]) {
			if !utf8.ValidString(line) || strings.ContainsAny(line, "\r\n\a") {
				t.Fatalf("a terminal is sent %q", line)
			}
		}
	})
}

// hostile yields texts of about size bytes that take naive parsers quadratic time or space.
func hostile(size int) map[string]string {
	fill := func(unit string) string { return strings.Repeat(unit, size/len(unit)) }
	link := "[a](https://x.org/" + strings.Repeat("&", 150) + ")"
	var ticks strings.Builder
	for n := 1; ticks.Len() < size; n++ {
		ticks.WriteString("e" + strings.Repeat("`", n))
	}
	return map[string]string{
		"brackets": fill("["), "open links": fill("[a]("), "angle links": fill("[a](<b"), "images": fill("![[]()"), "closers": fill("a]"),
		"emphasis": fill("*a_ "), "nested emphasis": fill("*a **a ") + fill(" a** a*"), "stars": fill("*") + "a", "tildes": fill("~~a "),
		"quotes": fill(">") + "a", "lists": fill("- ") + "a", "blank lines in lists": strings.Repeat("- ", 15) + "a" + fill("\n") + "b",
		"items": fill("- a\n"), "lines": fill("*a*\n"), "paragraphs": fill("*a*\n\n"), "ticks": ticks.String(), "entities": fill("&#"), "angles": fill("<"),
		"addresses": fill("<a:b"), "rules": fill("a|b\n|-|\n"), "columns": fill("|a") + "\n" + fill("|-") + "\n" + fill("b\n"),
		"header": fill("a") + "|b\n|-|-|\n" + fill("c|d\n"), "links": fill(link), "lines of links": fill(link + "\n"),
	}
}

func TestHostileMarkdownTakesLittleMemory(t *testing.T) {
	for name, markdown := range hostile(chat.MaxText) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		markup.Telegram().Split(markdown, 4096)
		runtime.ReadMemStats(&after)
		if taken := (after.TotalAlloc - before.TotalAlloc) >> 20; taken > 64 {
			t.Errorf("%s took %d MiB", name, taken)
		}
	}
}

func TestAllButTheLastBlockIsSettledUnlessTheTextIsTooCostlyToParse(t *testing.T) {
	for markdown, want := range map[string]int{"a\n\nb": len("a\n\n"), "```\na\n\nb": 0, hostile(chat.MaxText)["paragraphs"]: 0} {
		if got := markup.Settled(markdown); got != want {
			t.Errorf("%.20q: %d bytes are settled", markdown, got)
		}
	}
}

func TestHostileMarkdownStaysValidAndSmall(t *testing.T) {
	for name, markdown := range hostile(16 << 10) {
		t.Run(name, func(t *testing.T) {
			if read := checkParts(t, markdown, 4096); len(read) > 4*len(markdown) {
				t.Errorf("%d bytes became %d", len(markdown), len(read))
			}
		})
	}
}

// The speed should not fall with the size.
func BenchmarkHostile(b *testing.B) {
	for _, size := range []int{16 << 10, 64 << 10, 256 << 10} {
		for name, markdown := range hostile(size) {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) { benchmark(b, markdown) })
		}
	}
}

func BenchmarkReply(b *testing.B) {
	b.Run("prose", func(b *testing.B) { benchmark(b, strings.Repeat("An ordinary sentence, as models write. ", 15)) })
	b.Run("markdown", func(b *testing.B) {
		benchmark(b, strings.Repeat("Some **bold** text and `code`:\n\n- one\n- two\n\n", 12))
	})
}

func benchmark(b *testing.B, markdown string) {
	b.SetBytes(int64(len(markdown)))
	b.ReportAllocs()
	for b.Loop() {
		markup.Telegram().Split(markdown, 4096)
	}
}
