package datasets

import "strings"

// The spellings of the fields of prompts and conversations, in order of preference.
var (
	// otherPromptFields stand in for "prompt" in a row that has just one of them.
	otherPromptFields = strings.Fields(`question query problem input inputs text content message caption user human
		prompts prompt_text input_text question_text user_prompt user_input user_message user_query problem_statement`)
	systemFields  = strings.Fields("system system_prompt system_message system_instruction")
	replyFields   = strings.Fields("output response answer completion")
	historyFields = strings.Fields("history chat_history")
	toolsFields   = strings.Fields("tools functions")
	imageFields   = strings.Fields("images image image_files image_url image_path image_file image_paths")

	// messagesFields always hold a conversation, and looseMessagesFields where they look it.
	messagesFields      = strings.Fields("conversations messages conversation")
	looseMessagesFields = strings.Fields("dialog dialogue dialogs chat contents utterances data chosen")

	// The fields of a message.
	speakerFields   = strings.Fields("from role speaker author sender")
	contentFields   = strings.Fields("value content text parts message utterance refusal")
	reasoningFields = strings.Fields("reasoning_content reasoning thinking")

	// The two sides of a pair.
	askingFields    = strings.Fields("human user input question query prompt instruction")
	answeringFields = append(strings.Fields("assistant gpt bot chatbot ai reply"), replyFields...)

	// materialFields hold what a question is about, without which its prompt is shorter.
	materialFields = strings.Fields("context contexts passage document documents article choices options A B C D")
)

var roles = map[string]Role{
	"system": System, "developer": System,
	"human": User, "user": User, "prompter": User,
	"gpt": Assistant, "assistant": Assistant, "chatgpt": Assistant, "bing": Assistant, "bard": Assistant, "ai": Assistant,
	"model": Assistant, "bot": Assistant, "chatbot": Assistant, "function_call": Assistant, "tool_call": Assistant,
	"observation": Tool, "tool": Tool, "function": Tool, "function_response": Tool, "tool_response": Tool, "ipython": Tool,
}

// nameOf returns the first of the names that is a field, if only a null one, or "".
func (v value) nameOf(names ...string) string {
	for _, name := range names {
		if v.has(name) {
			return name
		}
	}
	return ""
}

// filled returns the first of the fields that holds something, or else the first
// that is not null. Tables give every row all columns, and leave some blank.
func (v value) filled(names ...string) value {
	for _, name := range names {
		if child := v.get(name); child.holdsSomething() {
			return child
		}
	}
	return v.get(names...)
}
