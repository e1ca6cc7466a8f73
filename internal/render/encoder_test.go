package render

import (
	"bytes"
	"encoding/json"
	"testing"
)

func TestEncoderEscapesControlsAndKeepsTheText(t *testing.T) {
	const text = "<é\x1b\x7f\\\u009b語\u202e\u2066\u061c"
	var out bytes.Buffer
	var back string
	if err := NewEncoder(&out).Encode(text); err != nil || json.Unmarshal(out.Bytes(), &back) != nil || back != text {
		t.Fatalf("%q came back as %q: %v", text, back, err)
	}
	if want := `"<é\u001b\u007f\\\u009b語\u202e\u2066\u061c"` + "\n"; out.String() != want {
		t.Errorf("wrote %q", out.String())
	}
}
