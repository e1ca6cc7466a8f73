package dialect

import "github.com/tidwall/gjson"

// Embeddings is OpenAI's embeddings.
var Embeddings = &Dialect{
	name:   "embeddings",
	paths:  []string{"/v1/embeddings", "/embeddings"},
	silent: true,
	frame:  readScores,
}

// Rerank is the reranking API that vLLM, llama.cpp, Jina and Cohere share.
var Rerank = &Dialect{
	name:   "rerank",
	paths:  []string{"/v1/rerank", "/rerank", "/reranking"},
	silent: true,
	frame:  readScores,
}

func readScores(d *Decoder, v gjson.Result) {
	if !d.failed(v) {
		d.setModel(v.Get("model"))
		d.readUsage(v.Get("usage"), allChoices)
	}
}
