package answer

import (
	"hash/crc32"
	"regexp"
	"strconv"
	"strings"

	"github.com/tokentape/tokentape/internal/api/dialect"
)

// markup matches what chat templates put around reasoning, calls and turns, and an
// engine's parsers are to take out.
var markup = regexp.MustCompile(`</?(?:(?:seed:|minimax:)?(?:think|tool_calls?)|tool_response|function_calls?|arg_key|arg_value|TOOLCALL)>` +
	`|<function=[\w.-]+>|<(?:start|end)_of_turn>|</?[|｜][\w▁｜]{2,40}[|｜]?>|\[(?:TOOL_CALLS|/?THINK|/?INST)\]`)

// hasMarkup looks outside code, and passes over what the prompt itself speaks of.
func hasMarkup(text string, p *prompt) bool {
	if !strings.ContainsAny(text, "<[") {
		return false
	}
	excused := map[string]bool{}
	for line := range strings.Lines(withoutCode(text)) {
		if !strings.ContainsAny(line, "<[") || strings.HasPrefix(line, "    ") || line[0] == '\t' {
			continue
		}
		// The first tag tells whether a line uses tags or speaks of them.
		at := markup.FindStringIndex(line)
		if at == nil || isMention(line[:at[0]], line[at[1]:]) {
			continue
		}
		tag := line[at[0]:at[1]]
		if !excused[tag] && !p.mentions(tag) && !p.mentions(strings.Replace(tag, "/", "", 1)) {
			return true
		}
		const maxExcused = 64 // each costs a pass over the prompt
		if excused[tag] = true; len(excused) > maxExcused {
			break
		}
	}
	return false
}

// isMention reports whether a tag is quoted, or stands in a sentence as a word does.
func isMention(before, after string) bool {
	after = strings.TrimRight(after, " \r\n")
	switch {
	case strings.TrimSpace(before) == "" || after == "":
		return false
	case strings.Count(before, `"`)%2 == 1, strings.ContainsAny(before[len(before)-1:], `'(/`), strings.HasSuffix(before, "“"):
		return true
	}
	next := strings.TrimLeft(after, " ")
	return strings.ContainsAny(before[len(before)-1:], " *") && !strings.ContainsAny(next[:1], "{[") &&
		(strings.ContainsAny(after[:1], " .,:;)*?!-") || after[0] >= 0x80)
}

var inlineCode = regexp.MustCompile("``[^\n]+?``|`[^`\n]+`")

// withoutCode replaces Markdown's code blocks and spans by a checksum, so that only
// equal code looks repeated. A block that is never closed stays, since a fault may
// be what kept it open.
func withoutCode(text string) string {
	if !strings.Contains(text, "`") && !strings.Contains(text, "~~~") {
		return text
	}
	var prose, block strings.Builder
	fence := ""
	checksum := func(code string) string { return strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(code))), 36) }
	for line := range strings.Lines(text) {
		trimmed := strings.TrimSpace(line)
		switch {
		case fence != "" && strings.HasPrefix(trimmed, fence) && strings.Trim(trimmed, fence[:1]) == "":
			fence = ""
			prose.WriteString(checksum(block.String()) + "\n")
			block.Reset()
		case fence != "":
			block.WriteString(line)
		case strings.HasPrefix(trimmed, "~~~"), strings.HasPrefix(trimmed, "```") && !strings.Contains(strings.TrimLeft(trimmed, "`"), "`"):
			fence = trimmed[:len(trimmed)-len(strings.TrimLeft(trimmed, trimmed[:1]))]
			block.WriteString(line)
		case strings.Contains(line, "`"):
			prose.WriteString(inlineCode.ReplaceAllStringFunc(line, checksum))
		default:
			prose.WriteString(line)
		}
	}
	return prose.String() + block.String()
}

// bareCall matches the beginning of a call as Llama and others write it, in JSON or Python.
var bareCall = regexp.MustCompile(`^\s*(?:\[?\s*\{\s*(?:"type":\s*"function",\s*)?"name":\s*"([^"]+)",\s*"(?:arguments|parameters)"|\[([\w.-]+)\()`)

// isBareCall reports whether a text is a call of an offered tool that no parser took.
func isBareCall(text string, contract *dialect.Contract) bool {
	m := bareCall.FindStringSubmatch(text)
	return m != nil && len(contract.Tools(m[1]+m[2])) > 0
}
