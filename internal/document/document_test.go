package document

import (
	"bytes"
	"errors"
	"fmt"
	"html"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"claw/internal/proptest"
)

func TestMain(m *testing.M) {
	ServeHelper()
	m.Run()
}

func TestPagesBecomeMarkdown(t *testing.T) {
	for page, want := range map[string]string{
		`<title>T</title><nav>menu</nav><script>x()</script><p>One  <b>two </b>three<i></i>.<p hidden>no`: "# T\n\nOne **two** three.",
		`<div>ad</div><main><h1>H</h1><a href="../b?x=1">go</a> <a href="javascript:x">js</a></main>`:     "# H\n\n[go](https://example.com/b?x=1) js",
		`<main></main><p>elsewhere`:                                                                                   "elsewhere",
		`<ol start=3><li><p>a</p><ul><li>b<li>c</ul><li>d</ol>after`:                                                  "3. a\n\n  - b\n  - c\n4. d\n\nafter",
		`<table><tr><th>a<th>b<tr><td><p>1|2</p><td></table>`:                                                         "| a | b |\n| --- | --- |\n| 1\\|2 | |",
		"<blockquote>q</blockquote><pre><code>if x {\n\n\ty\n}</code></pre>":                                          "> q\n\n```\nif x {\n\n\ty\n}\n```",
		`<div hidden><main>no</main></div><table><tbody hidden><tr><td>no</tbody><tr><td>a</table><pre>b<s hidden>no`: "| a |\n| --- |\n\n```\nb\n```",
		"<meta charset=gbk><p>\xd6\xd0":                                                                               "中",
		"<meta charset=big5><p>\xa4\xa4":                                                                              "中",
		"<meta charset=euc-kr><p>\xc7\xd1":                                                                            "한",
		"<meta charset=shift_jis><p>\x93\xfa\x96\x7b":                                                                 "日本",
	} {
		if got, err := Text(t.Context(), []byte(page), "text/html", "https://example.com/a/page"); got != want {
			t.Errorf("%s\ngot %q, %v\nwant %q", page, got, err, want)
		}
	}
}

func TestNoWordOfAPageIsLost(t *testing.T) {
	tags := strings.Fields("p div b a ul ol li table tr td th caption pre h2 blockquote code span br /p /div /b /ul /li /table /td /pre")
	proptest.Check(t, func(t *rapid.T) {
		var page strings.Builder
		chosen := rapid.SliceOf(rapid.SampledFrom(tags)).Draw(t, "tags")
		for i, tag := range chosen {
			fmt.Fprintf(&page, "<%s>%s", tag, html.EscapeString(fmt.Sprintf("w<%d>", i)))
		}
		got, err := Text(t.Context(), []byte(page.String()), "", "a.html")
		for i := range chosen {
			if strings.Count(got, fmt.Sprintf("w<%d>", i)) != 1 {
				t.Fatalf("word %d of %s: got %q, %v", i, &page, got, err)
			}
		}
	})
}

func TestTextInAnyCharset(t *testing.T) {
	ascii := strings.Repeat("a", 2000)
	for _, c := range []struct{ data, kind, want string }{
		{"\xef\xbb\xbfa;b\r\n1;é\r\n", "text/csv", "a;b\n1;é\n"},
		{"\xff\xfeh\x00\xe9\x00", "", "hé"},
		{"caf\xe9", "", "café"},
		{"\xcf\xf0", "text/plain; charset=windows-1251", "Пр"},
		{ascii + "é", "", ascii + "é"},
		{"BMW,1", "", "BMW,1"},
		{"<b>kept</b>", "text/markdown", "<b>kept</b>"},
	} {
		if got, err := Text(t.Context(), []byte(c.data), c.kind, ""); got != c.want {
			t.Errorf("got %q, %v; want %q", got, err, c.want)
		}
	}
	if _, err := Text(t.Context(), []byte("\x89PNG\r\n\x1a\n\x00\x00\x00"), "", "a.txt"); !errors.Is(err, ErrNotText) {
		t.Errorf("a picture gives %v", err)
	}
}

// pdfOf numbers objects from 2, of which the first is the page tree.
func pdfOf(objects ...string) []byte {
	file, index := []byte("%PDF-1.4\n"), ""
	for i, object := range append([]string{"<< /Type /Catalog /Pages 2 0 R >>"}, objects...) {
		index += fmt.Sprintf("%010d 00000 n \n", len(file))
		file = fmt.Appendf(file, "%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	return fmt.Appendf(file, "xref\n0 %[1]d\n0000000000 65535 f \n%[2]strailer\n<< /Size %[1]d /Root 1 0 R >>\nstartxref\n%[3]d\n%%%%EOF\n", len(objects)+2, index, len(file))
}

func stream(fields, content string) string {
	return fmt.Sprintf("<< %s /Length %d >>\nstream\n%s\nendstream", fields, len(content), content)
}

// pageWith is a PDF of one page with a font F, a form X, and fonts S and U with a table of their letters.
func pageWith(content, form, letters string) []byte {
	return pdfOf("<< /Type /Pages /Kids [3 0 R] /Count 1 /Resources << /XObject << /X 5 0 R >> /Font << /F << /Encoding /WinAnsiEncoding >> "+
		"/S << /Encoding << /Differences [1 /g1] >> /ToUnicode 6 0 R >> /U << /Encoding /Identity-H /ToUnicode 6 0 R /DescendantFonts [<< /W [1 [600] 2 9 500 1465 [0]] >>] >> >> >> >>",
		"<< /Type /Page /Parent 2 0 R /Contents 4 0 R >>", stream("", content), stream("/Subtype /Form /Matrix [1 0 0 1 0 -50]", form), stream("", letters))
}

func page(content string) []byte { return pageWith(content, "", "") }

const letters = `/CIDInit /ProcSet findresource begin 12 dict begin begincmap 1 begincodespacerange <0000> <ffff> endcodespacerange
1 beginbfchar <0001> <65e5> endbfchar 2 beginbfrange <0002> <0004> <0061> <0005> <0006> [<0066006c> <672c>] endbfrange endcmap end end`

// contents are pages for pageWith, whose form shows "form", and their text.
func contents() map[string]string {
	return map[string]string{
		`BT /F 10 Tf 50 700 Td [(Hel) 20 (lo) -300 (caf\351)] TJ 0 -12 Td (a) Tj 5 0 Td (b) Tj 90 0 Td (c) Tj ET`: "Hello café\nab c",

		`/F 10 Tf q 1 0 0 1 9 700 cm BT (a) Tj ET Q q 1 0 0 1 9 680 cm BT (b) Tj ET Q`:     "a\nb",
		`0 1 -1 0 600 0 cm BT /F 10 Tf 12 TL (a) Tj 5 0 Td (b) Tj 50 0 Td (c) Tj (d) ' ET`: "ab c\nd",
		"BI /W 2 /H 2 ID \xff)(<EI \x00\xfe>\nEI Q BT /F 10 Tf (after) Tj ET":              "after",
		"/P <</MCID 0>> BDC % remark\nBT /#46 10 Tf (a(b)\\)\\q\\\r\nc) Tj <41 5> Tj ET":   "a(b))qcAP",
		"BT /F 10 Tf (kept) Tj <4142":            "kept",
		"BT /S 10 Tf <010541> Tj ET":             "日flA",
		"BT /U 10 Tf <000100030006> Tj ET /X Do": "日b本\nform",
	}
}

const form = "BT /F 10 Tf (form) Tj ET"

func TestPDFGetsItsSpacesAndLinesFromPositions(t *testing.T) {
	for content, want := range contents() {
		if got, err := Text(t.Context(), pageWith(content, form, letters), "", ""); got != want {
			t.Errorf("%q: got %q, %v; want %q", content, got, err, want)
		}
	}
}

func TestPDFGivesArabicAndHebrewAsTheyAreRead(t *testing.T) {
	// Font U with every code standing for itself, and "|" for a new piece drawn to the left of the last.
	const all = `1 beginbfrange <0000> <ffff> <0000> endbfrange`
	for drawn, want := range map[string]string{
		"!םלוע םולש":                        "שלום עולם!",
		".(17% סמ) 1,250.50 ךס":             "סך 1,250.50 (מס 17%).",
		"תיבב Claw Gateway 2 תא ונקתה דיימ": "מייד התקנו את Claw Gateway 2 בבית",
		"340 12 טירפ":                       "פריט 12 340",
		"Say םלוע םולש (twice) to everyone": "Say שלום עולם (twice) to everyone",
		"םויה Visual Studio Code תא":        "את Visual Studio Code היום",
		"ןימז Claw (beta) רצומה":            "המוצר Claw (beta) זמין",
		"«םולש» 7 > 5 םא":                   "אם 5 < 7 «שלום»",
		"םולש|םלוע":                         "שלום עולם",
		"\ufee1\ufefc\ufeb3":                "سلام", // shapes, one of them two letters
		"ם\u05b9ולש":                        "שלו\u05b9ם",
	} {
		content := "BT /U 10 Tf 500 700 Td"
		for piece := range strings.SplitSeq(drawn, "|") {
			content += " <"
			for _, letter := range piece {
				content += fmt.Sprintf("%04x", letter)
			}
			content += "> Tj -50 0 Td"
		}
		if got, err := Text(t.Context(), pageWith(content, "", all), "", ""); got != want {
			t.Errorf("got %q, %v; want %q", got, err, want)
		}
	}
	for how, content := range map[string]string{
		"mirrored and narrowed, as over a scan": "BT /U 10 Tf 50 Tz -1 0 0 1 500 700 Tm <05d005d1> Tj 15 0 Td <05d205d3> Tj",
		"with a shadow":                         "BT /U 10 Tf <05d305d2002005d105d0> Tj 1 1 Td <05d305d2002005d105d0> Tj",
	} {
		if got, err := Text(t.Context(), pageWith(content, "", all), "", ""); got != "אב גד" {
			t.Errorf("%s: got %q, %v", how, got, err)
		}
	}
}

func TestPDFContentInSeveralStreams(t *testing.T) {
	data := pdfOf("<< /Kids [3 0 R] >>", "<< /Contents [4 0 R 5 0 R] /Resources << /Font << /F << >> >> >> >>", stream("", "BT /F 9 Tf (a) Tj"), stream("", "T* (b) Tj"))
	if got, err := Text(t.Context(), data, "", ""); !strings.HasPrefix(got, "a") || !strings.HasSuffix(got, "b") {
		t.Fatalf("got %q, %v", got, err)
	}
}

func TestPDFFromTeXKeepsItsLigatures(t *testing.T) {
	data := pdfOf("<< /Kids [3 0 R] >>", "<< /Contents 4 0 R /Resources << /Font << /F << /FontDescriptor << /FontFile 5 0 R >> >> >> >> >>",
		stream("", `BT /F 9 Tf (e\016cient 1{2) Tj`), stream("", "/Encoding 256 array dup 14 /ffi put dup 101 /e put dup 123 /endash put currentfile eexec 49 /fi put"))
	if got, err := Text(t.Context(), data, "", ""); got != "efficient 1–2" {
		t.Fatalf("got %q, %v", got, err)
	}
}

func TestPDFWithOneLargeDrawingOnEveryPage(t *testing.T) {
	data := pdfOf("<< /Kids ["+strings.Repeat("3 0 R ", 300)+"] >>", "<< /Contents 4 0 R /Resources << /XObject << /X 5 0 R >> /Font << /F << >> >> >> >>",
		stream("", "/X Do BT /F 9 Tf (a) Tj"), stream("/Subtype /Form", strings.Repeat("10 20 l ", 20_000)))
	if got, err := Text(t.Context(), data, "", ""); strings.Count(got, "a") != 300 {
		t.Fatalf("got %.100q, %v", got, err)
	}
}

func TestPDFThatMultipliesItsWorkEndsWithinItsBudget(t *testing.T) {
	var tree []string
	for i := range 40 {
		tree = append(tree, fmt.Sprintf("<< /Kids [%d 0 R %[1]d 0 R] >>", i+3))
	}
	for want, data := range map[string][]byte{
		"more than its size suggests":  pdfOf(tree...),
		"could not be read to its end": pageWith("/X Do", form+strings.Repeat(" /X Do", 100), ""),
		"日":                            pageWith("BT /U 9 Tf <0001> Tj", "", letters+" 9000000000 beginbfchar endbfchar <00"),
	} {
		if got, err := Text(t.Context(), data, "", ""); !strings.Contains(got+fmt.Sprint(err), want) {
			t.Errorf("got %.100q, %v; want %q", got, err, want)
		}
	}
}

func TestPDFPrintedByABrowser(t *testing.T) {
	data, _ := os.ReadFile("testdata/invoice.pdf")
	got, err := Text(t.Context(), data, "", "")
	if want := "Invoice 2027\nThe quick brown fox, café office naïve. Привет мир\nTea 3.50\nCake 12.00"; got != want {
		t.Fatalf("got %q, %v; want %q", got, err, want)
	}
}

func TestPageThatMultipliesItsElementsCostsOnlyAnError(t *testing.T) {
	var page strings.Builder
	for i := range 400 {
		fmt.Fprintf(&page, "<p><b id=%d>", i) // never closed, so each later paragraph gets all of them again
	}
	_, err := Text(t.Context(), []byte(page.String()+strings.Repeat("<p>x", 50_000)), "text/html", "")
	if err == nil || !strings.HasPrefix(err.Error(), "the page ") {
		t.Fatalf("got %v", err)
	}
}

func TestDamagedPDFCostsOnlyAnError(t *testing.T) {
	for name, data := range map[string][]byte{
		"cut short":  page("BT ET")[:200],
		"no text":    page("BT ET"),
		"page loop":  pdfOf("<< /Type /Pages /Kids [2 0 R] /Count 1 >>"),
		"index loop": bytes.Replace(page(""), []byte("/Root"), fmt.Appendf(nil, "/Prev %d /Root", bytes.Index(page(""), []byte("xref"))), 1),
		"huge index": []byte(strings.Replace(string(page("")), "xref\n0 ", "xref\n9000000000 ", 1)),
	} {
		if got, err := Text(t.Context(), data, "", ""); err == nil || !strings.HasPrefix(err.Error(), "the PDF ") || strings.Contains(err.Error(), "a minute") {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}
