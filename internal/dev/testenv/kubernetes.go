package testenv

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Kubernetes starts an API server with its etcd and no nodes, and returns a
// function that runs kubectl against it.
func Kubernetes(t testing.TB) func(args ...string) (string, error) {
	t.Helper()
	etcd, apiServer, program := Program(t, "etcd"), Program(t, "kube-apiserver"), Program(t, "kubectl")
	dir := t.TempDir()
	write := func(name string, data []byte) string {
		path := filepath.Join(dir, name)
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}

	clients, _ := Addr(t)
	peers, _ := Addr(t)
	clients, peers = "http://"+clients, "http://"+peers
	Serve(t, exec.Command(etcd, "--data-dir", filepath.Join(dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls", clients, "--advertise-client-urls", clients,
		"--listen-peer-urls", peers, "--initial-advertise-peer-urls", peers, "--initial-cluster", "default="+peers,
	), Answers(clients+"/health"))

	private, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	key := write("key.pem", pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(private)}))
	token := rand.Text()
	addr, port := Addr(t)
	kubectl := func(args ...string) (string, error) {
		out, err := exec.Command(program, append([]string{
			"--kubeconfig", os.DevNull, "--cache-dir", filepath.Join(dir, "cache"), "--server", "https://" + addr, "--token", token,
			"--certificate-authority", filepath.Join(dir, "apiserver.crt"),
		}, args...)...).CombinedOutput()
		return string(out), err
	}
	Serve(t, exec.Command(apiServer, "--etcd-servers", clients, "--cert-dir", dir,
		"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port", port, "--endpoint-reconciler-type", "none",
		"--token-auth-file", write("tokens.csv", []byte(token+",test,test,system:masters\n")),
		"--service-account-issuer", "https://"+addr, "--service-account-key-file", key, "--service-account-signing-key-file", key,
	), func() bool {
		_, err := kubectl("get", "namespace", "default")
		return err == nil
	})
	return kubectl
}
