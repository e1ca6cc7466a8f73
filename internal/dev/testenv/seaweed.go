package testenv

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// Bucket is the empty bucket that Seaweed makes.
const Bucket = "tapes"

const accessKey, secretKey = "test-access-key", "test-secret-key"

// Seaweed starts SeaweedFS, a real S3 server, on loopback and returns its URL.
func Seaweed(t testing.TB) string {
	t.Helper()
	program, dir := Program(t, "weed"), t.TempDir()
	identities := filepath.Join(dir, "s3.json")
	config := fmt.Sprintf(`{"identities":[{"name":"test","actions":["Admin","Read","List","Write"],"credentials":[{"accessKey":%q,"secretKey":%q}]}]}`, accessKey, secretKey)
	if err := os.WriteFile(identities, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	args := []string{
		"server", "-dir=" + dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=256", "-volume.max=32", "-s3", "-s3.config=" + identities,
		"-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
	}
	ports := distinctPorts(t, 8)
	for i, part := range []string{"s3", "master", "volume", "filer"} {
		args = append(args, "-"+part+".port="+ports[2*i], "-"+part+".port.grpc="+ports[2*i+1])
		// No flag moves these sockets, and a killed server leaves them behind.
		t.Cleanup(func() { _ = os.Remove("/tmp/seaweedfs-" + part + "-grpc-" + ports[2*i+1] + ".sock") })
	}
	addr := "127.0.0.1:" + ports[0]
	client, err := minio.New(addr, &minio.Options{Creds: credentials.NewStaticV4(accessKey, secretKey, ""), Region: "us-east-1", MaxRetries: 1})
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, []string{"HOME=" + dir, "TMPDIR=" + dir}
	// It takes buckets a while before it has a volume for their objects. And a young
	// master takes one object, then holds up the next for a quarter of a minute.
	Serve(t, cmd, func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_ = client.MakeBucket(ctx, Bucket, minio.MakeBucketOptions{}) // an earlier try may have made it
		for range 2 {
			if _, err := client.PutObject(ctx, Bucket, "ready", strings.NewReader("?"), 1, minio.PutObjectOptions{}); err != nil {
				return false
			}
		}
		return client.RemoveObject(ctx, Bucket, "ready", minio.RemoveObjectOptions{}) == nil
	})
	return "http://" + addr
}

func distinctPorts(t testing.TB, n int) []string {
	ports := make([]string, n)
	for i := range ports {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		defer l.Close()
		_, ports[i], _ = net.SplitHostPort(l.Addr().String())
	}
	return ports
}

// AWSVariables returns NAME=value pairs that lead to the server at url with the
// keys that Seaweed takes, and that hide the machine's own AWS settings.
func AWSVariables(url string) []string {
	return []string{
		"AWS_ENDPOINT_URL=" + url, "AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey, "AWS_REGION=us-east-1",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
		"AWS_ENDPOINT_URL_S3=", "AWS_SESSION_TOKEN=", "AWS_PROFILE=", "AWS_CA_BUNDLE=", "AWS_DEFAULT_REGION=",
		"AWS_WEB_IDENTITY_TOKEN_FILE=", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=", "AWS_CONTAINER_CREDENTIALS_FULL_URI=",
	}
}

// UseS3 sets AWSVariables in this process until the test ends.
func UseS3(t testing.TB, url string) {
	for _, pair := range AWSVariables(url) {
		name, value, _ := strings.Cut(pair, "=")
		t.Setenv(name, value)
	}
}
