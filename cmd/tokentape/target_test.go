package main

import "testing"

func TestAPageNamesOnlyTheEnginesHost(t *testing.T) {
	for baseURL, want := range map[string]string{
		"https://gateway.example/secret/v1": "gateway.example",
		"127.0.0.1:8000/secret#secret":      "127.0.0.1:8000",
		"http://me:secret@engine.example":   "",
	} {
		if got := engineHost(baseURL); got != want {
			t.Errorf("%s is shown as %q, want %q", baseURL, got, want)
		}
	}
}

func TestAnEndpointThatRepeatsTheBaseURLsPathIsKept(t *testing.T) {
	const endpoint = "/openai/v1/completions"
	if got := endpointUnder("http://engine/openai/v1", endpoint); got != endpoint {
		t.Errorf("got %s", got)
	}
}
