package measure

import (
	"net/http"
	"strings"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// LanguageRemedy is the advice for a failure of which MayRefuseLanguage holds.
const LanguageRemedy = `if the language is the cause, name another with --audio-language, or send none with --extra-body '{"language": null}'`

// MayRefuseLanguage reports whether a transcription that we sent may have failed for its
// language. Engines that do not check a language answer a bare 500 to one that they lack.
func MayRefuseLanguage(x *capture.Exchange) bool {
	return x.Origin != nil && x.Dialect == dialect.Transcription.Name() && Failed(x) &&
		(blamesLanguage(x) || x.Reply.Status == http.StatusInternalServerError)
}

func blamesLanguage(x *capture.Exchange) bool {
	return strings.Contains(strings.ToLower(x.ErrorMessage), "language")
}
