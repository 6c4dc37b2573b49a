package document

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
)

// The fuzzers run the readers in this process, which lets them see what an input reaches.
// The fuzzing engine itself fails an input that takes ten seconds.

func FuzzPage(f *testing.F) {
	f.Add(`<title>T</title><base href=/b/><nav>m</nav><main><h2>H</h2><p hidden>no<p>a <b>b<i>c</b><a href="../d?e#f">g</a><img alt=h><sup>1</sup></main>`)
	f.Add(`<ol start=9><li><p>a<ul>x<li>b<li><blockquote>q<pre>` + "```\n\n" + `<br>c</pre></blockquote></ul></ol><dl><dt>a<dd><del>b</del><code>c`)
	f.Add(`<table><caption>c<thead><tr><th colspan=3>a|b<tbody style="display: none"><tr><td><table><tr><td><h1>x</table><template><tr></template>`)
	f.Add(`<div role=main><svg><title>s</title><foreignObject><p>f</svg><math><mi>x</math><select><option>o</select><textarea>t</textarea>&amp;&#x1F600;`)
	f.Fuzz(func(t *testing.T, page string) {
		var out strings.Builder
		if err := writeMarkdown(&out, strings.NewReader(page), "https://example.com/a/b"); err != nil && len(page) < 512 {
			t.Fatal(err) // only deep nesting is refused
		}
		if out.Len() > maxLink*len(page) {
			t.Fatalf("%d bytes became %d", len(page), out.Len())
		}
	})
}

// readPDF returns a PDF's text, having checked that it keeps to the budget.
func readPDF(t *testing.T, data []byte) (string, error) {
	var out strings.Builder
	err := writePages(&out, bytes.Clone(data))
	if out.Len() > leastBudget+budgetPerByte*len(data) {
		t.Fatalf("%d bytes became %d", len(data), out.Len())
	}
	return out.String(), err
}

func FuzzPDFContent(f *testing.F) {
	for content := range contents() {
		f.Add(content, form, letters)
	}
	f.Add("BT /U 10 Tf <05d005b900280031fdfa0061> Tj -90 0 Td <05d1> Tj", "", "1 beginbfrange <0000> <ffff> <0000> endbfrange")
	f.Add("/U Tf<0001>T*", "", "<01>0 endbfchar")
	f.Add("/U Tf", "", "<\x98")
	f.Fuzz(func(t *testing.T, content, form, letters string) {
		got, err := readPDF(t, pageWith(content, form, letters))
		if err != nil {
			t.Fatalf("one page spoils the file: %v", err)
		}
		// Only forms and ranges of letters can use up the budget, and nothing else is damage.
		if !strings.Contains(content, "Do") && !strings.Contains(letters, "endbfrange") && strings.Contains(got, "[Page 1 could not") {
			t.Fatalf("got %q", got)
		}
	})
}

func FuzzPDFFile(f *testing.F) {
	invoice, err := os.ReadFile("testdata/invoice.pdf")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(invoice)
	f.Add(pageWith("BT /U 10 Tf <000100030006> Tj ET /X Do", form, letters))
	// The library allocates whatever size a file states. Only the child process guards against that.
	huge := regexp.MustCompile(`[1-9][0-9]{6}`)
	f.Fuzz(func(t *testing.T, data []byte) {
		if !huge.Match(data) {
			_, _ = readPDF(t, data)
		} else if _, err := Text(t.Context(), data, "application/pdf", ""); strings.Contains(fmt.Sprint(err), "a minute") {
			t.Fatal(err)
		}
	})
}
