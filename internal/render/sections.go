package render

import "io"

// Sections writes some of a result's sections as text, each after an empty line.
func Sections(w io.Writer, sections ...Section) error {
	var text page
	for _, s := range sections {
		text.section(s)
	}
	_, err := io.WriteString(w, text.String())
	return err
}
