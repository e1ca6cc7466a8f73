package dialect

import "github.com/tidwall/gjson"

// Rerank is the reranking API that vLLM, llama.cpp, Jina and Cohere share.
var Rerank = &Dialect{
	name:     "rerank",
	paths:    []string{"/v1/rerank", "/v2/rerank", "/rerank", "/v1/reranking", "/reranking"},
	noTokens: true,
	frame:    readScores,
	grammar: grammar{
		prompt: func(r *Request, v gjson.Result) {
			r.addPrompts(v.Get("query"))
			r.addPrompts(v.Get("documents"))
		},
		write: func(o *object, r Request) {
			n := min(1, len(r.Turns))
			o.set("query", promptsOf(Request{Turns: r.Turns[:n]}))
			o.set("documents", promptsOf(Request{Turns: r.Turns[n:], Batch: true}))
		},
		benchFields: poolingFields,
	},
}
