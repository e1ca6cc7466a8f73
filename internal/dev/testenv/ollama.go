package testenv

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Ollama starts Ollama with Llama's model, named "tiny", and returns its base URL.
// A reply that has no cap ends after 200 tokens.
func Ollama(t testing.TB) string {
	t.Helper()
	program, model := Program(t, "ollama"), Data(t, "engine/tiny.gguf")
	addr, _ := Addr(t)
	url := "http://" + addr
	server := offline(t, program, "serve")
	server.Env = append(server.Env, "OLLAMA_HOST="+addr)
	Serve(t, server, Answers(url+"/api/version"))

	create := offline(t, program, "create", "tiny")
	create.Env = append(create.Env, "OLLAMA_HOST="+addr)
	modelfile := fmt.Sprintf("FROM %q\nPARAMETER num_thread 1\nPARAMETER num_predict 200\n", model)
	if err := os.WriteFile(filepath.Join(create.Dir, "Modelfile"), []byte(modelfile), 0o600); err != nil {
		t.Fatal(err)
	}
	if out, err := create.CombinedOutput(); err != nil {
		t.Fatalf("ollama create: %v\n%s", err, out)
	}
	return url
}
