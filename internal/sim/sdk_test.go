package sim

import (
	"bytes"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
)

func TestOfficialSDKReadsEveryRoute(t *testing.T) {
	server := httptest.NewServer(New(Options{Model: "m", OutputTokens: 5}))
	defer server.Close()
	client := openai.NewClient(option.WithBaseURL(server.URL+"/v1"), option.WithAPIKey("none"), option.WithHTTPClient(server.Client()))
	ctx := t.Context()

	models, err := client.Models.List(ctx)
	if err != nil || models.Data[0].ID != "m" {
		t.Errorf("models: %+v, %v", models, err)
	}

	chat := openai.ChatCompletionNewParams{Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage("hello there")}, N: openai.Int(2)}
	whole, err := client.Chat.Completions.New(ctx, chat)
	if err != nil || whole.Usage.PromptTokens != 3 || whole.Usage.CompletionTokens != 10 {
		t.Fatalf("chat: %+v, %v", whole, err)
	}
	chat.StreamOptions.IncludeUsage = openai.Bool(true)
	stream := client.Chat.Completions.NewStreaming(ctx, chat)
	var joined openai.ChatCompletionAccumulator
	for stream.Next() {
		joined.AddChunk(stream.Current())
	}
	if stream.Err() != nil || joined.Usage.CompletionTokens != 10 || joined.Choices[1].Message.Content != whole.Choices[1].Message.Content {
		t.Errorf("streamed chat: %+v, %v", joined.ChatCompletion, stream.Err())
	}

	text, err := client.Completions.New(ctx, openai.CompletionNewParams{
		Prompt: openai.CompletionNewParamsPromptUnion{OfArrayOfTokens: []int64{1, 2, 3, 4}}, MaxTokens: openai.Int(7),
	})
	if err != nil || text.Usage.PromptTokens != 4 || len(strings.Fields(text.Choices[0].Text)) != 7 || text.Choices[0].FinishReason != "length" {
		t.Errorf("completions: %+v, %v", text, err)
	}

	vectors, err := client.Embeddings.New(ctx, openai.EmbeddingNewParams{Input: openai.EmbeddingNewParamsInputUnion{OfArrayOfStrings: []string{"a b", "c"}}})
	if err != nil || len(vectors.Data) != 2 || vectors.Usage.PromptTokens != 3 {
		t.Errorf("embeddings: %+v, %v", vectors, err)
	}

	heard, err := client.Audio.Transcriptions.New(ctx, openai.AudioTranscriptionNewParams{File: bytes.NewReader(make([]byte, 6400)), Model: "m"})
	if err != nil || len(strings.Fields(heard.Text)) != 5 {
		t.Errorf("transcription: %+v, %v", heard, err)
	}
}
