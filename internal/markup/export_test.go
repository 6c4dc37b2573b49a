package markup

// Render marks up Markdown whole, for tests to compare the parts with.
func (s Style) Render(markdown string) string { return s.mark(layOut(markdown, 0)) }
