package content

import (
	"bytes"
	"runtime"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/tokentape/tokentape/capture"
)

// The recorder keeps within --buffer by what Held tells it.
func TestHeldCoversAZstdWindowFromTheFirstFrame(t *testing.T) {
	for _, window := range []int{128 << 10, 2 << 20, zstdWindow} {
		var stream bytes.Buffer
		w, err := zstd.NewWriter(&stream, zstd.WithWindowSize(window), zstd.WithEncoderConcurrency(1))
		if err != nil {
			t.Fatal(err)
		}
		_, _ = w.Write([]byte("data: {}\n\n"))
		_ = w.Flush()

		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		z, _ := NewInflater([]capture.Header{{Name: "Content-Encoding", Value: "zstd"}}, func([]byte) error { return nil })
		if err := z.Feed(stream.Bytes()); err != nil {
			t.Fatal(err)
		}
		runtime.ReadMemStats(&after)
		if used := int64(after.TotalAlloc - before.TotalAlloc); z.Held() < used/2 || z.Held() > 2*used {
			t.Errorf("with a window of %d, Held is %d and %d bytes were allocated", window, z.Held(), used)
		}
		_ = z.Close()
	}
}
