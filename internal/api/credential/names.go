package credential

import (
	"bytes"
	"slices"
	"strings"
)

// These names are as fold returns them.
var (
	// secretEndings end the names of credentials, and of objects that hold only those.
	secretEndings = strings.Fields(`
		apikey apikeys accesskey accesskeyid accountkey embeddingkey masterkey privatekey secretkey subscriptionkey
		accesstoken adtoken apitoken authorizationtoken authtoken bearertoken hftoken idtoken refreshtoken securitytoken sessiontoken
		authentication authorization connectionstring cookie cookies credential credentials headers passphrase passwd password secret secrets`)
	// contentNames hold what a model reads or writes, where any name is only text.
	contentNames = strings.Fields(`
		messages message prompt system systeminstruction instructions contents content inputs instances documents texts query
		chattemplatekwargs prediction arguments inputexamples chathistory toolcalls toolresults
		properties defs responseformat format guidedjson structuredoutputs
		choices candidates output outputs delta item part contentblock logprobs tokens`)
	// schemaEndings end the names of schemas, whose members a user has named.
	schemaEndings = []string{"schema", "definitions"}
	urlEndings    = []string{"url", "uri", "endpoint", "apibase"}
	// secretParameters are credentials in a URL or a form, beside secretEndings.
	secretParameters = strings.Fields("auth code jwt key pass pwd sid sig token xamzsignature xgoogsignature signature jsessionid phpsessid")

	// These mark a header as a credential, at the end of its name and as any word of it.
	secretHeaderEndings = strings.Fields("key token auth jwt assertion signature oidcdata")
	secretHeaderWords   = strings.Fields("authorization bearer cookie jwt password secret")

	publicHeaders = strings.Fields(`
		host connection keep-alive te trailer expect transfer-encoding content-length content-type content-encoding
		accept accept-encoding accept-language user-agent anthropic-version anthropic-beta openai-beta traceparent`)
	// keyPrefixes begin the keys of well-known issuers, and a JSON Web Token.
	keyPrefixes = strings.Fields("sk- sk_ hf_ gsk_ xai- nvapi- pplx- ghp_ github_pat_ AIza AKIA ASIA ya29. eyJ")
)

// fold makes api_key, apiKey and X-Api-Key end alike. Of a long name it keeps the end.
func fold[T string | []byte](name T) string {
	var space [32]byte
	at := len(space)
	for i := len(name) - 1; i >= 0 && at > 0; i-- {
		if c := name[i]; isAlphanumeric(c) {
			at--
			space[at] = c | 0x20 // digits have this bit already
		}
	}
	return string(space[at:])
}

func isDigit(c byte) bool        { return c >= '0' && c <= '9' }
func isAlphanumeric(c byte) bool { return isDigit(c) || c|0x20 >= 'a' && c|0x20 <= 'z' }
func isKeyByte(c byte) bool      { return isAlphanumeric(c) || c == '-' || c == '_' || c == '.' }

func endsInAny(name string, endings []string) bool {
	return slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(name, ending) })
}

// isSecretName leaves out a tokenizer's pad_token, which ends like azure_ad_token.
func isSecretName(name string) bool {
	return name == "auth" || endsInAny(name, secretEndings) && !strings.HasSuffix(name, "padtoken")
}

func isSecretParameter(name string) bool {
	return isSecretName(name) || slices.Contains(secretParameters, name)
}

// IsHeader reports whether a header's name says that it may carry a credential.
func IsHeader(name string) bool {
	words := strings.FieldsFunc(strings.ToLower(name), func(c rune) bool { return c == '-' || c == '_' || c == '.' })
	// X-Api-Key-2 is a key as well.
	folded := strings.TrimRight(fold(name), "0123456789")
	switch {
	case isSecretName(folded), endsInAny(folded, secretHeaderEndings), slices.ContainsFunc(words, func(w string) bool { return slices.Contains(secretHeaderWords, w) }):
		return true
	case len(words) == 0:
		return false
	case words[len(words)-1] == "code": // but not X-Country-Code
		return slices.Contains(words, "auth") || slices.Contains(words, "access")
	}
	return isSecretParameter(words[len(words)-1])
}

func isPublicHeader(name []byte) bool {
	const sdk = "x-stainless-" // OpenAI's and Anthropic's clients describe themselves so
	is := func(name []byte, known string) bool {
		return len(name) == len(known) && bytes.EqualFold(name, []byte(known))
	}
	return is(name[:min(len(name), len(sdk))], sdk) || slices.ContainsFunc(publicHeaders, func(known string) bool { return is(name, known) })
}

// looksRandom tells a key from a word or a sentence, where the name does not.
func looksRandom(value string) bool {
	return len(value) >= 16 && !strings.Contains(value, " ") && strings.ContainsAny(value, "0123456789")
}

// issuedKeys finds the words that have the form of a well-known issuer's key.
func issuedKeys(text string) (spans []span) {
	const shortest = 20
	for from := 0; from < len(text); from++ {
		to := from
		for to < len(text) && isKeyByte(text[to]) {
			to++
		}
		word := strings.TrimRight(text[from:to], ".")
		if len(word) >= shortest && looksRandom(word) &&
			slices.ContainsFunc(keyPrefixes, func(prefix string) bool { return strings.HasPrefix(word, prefix) }) {
			spans = append(spans, span{from, from + len(word)})
		}
		from = to
	}
	return spans
}
