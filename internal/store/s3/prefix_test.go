package s3

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

func TestAStalledDownloadEnds(t *testing.T) {
	store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Length", "100")
		w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
		_, _ = io.WriteString(w, "the beginning")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	defer store.Close()
	testenv.UseS3(t, store.URL)
	p, err := Open("s3://tapes/chat")
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	p.stallTimeout = 20 * time.Millisecond
	if err := p.get(t.Context(), "chat/a.seg", io.Discard); !errors.Is(err, errStalled) {
		t.Errorf("got %v", err)
	}
}
