package hub

import "testing"

func TestSiblingStaysInTheRepository(t *testing.T) {
	f := Repo{}.File("data/rows.json")
	for name, want := range map[string]string{"a.png": "data/a.png", "../img/a.png": "img/a.png", "../../a.png": "", "/etc/a.png": "", "..": ""} {
		got, ok := f.Sibling(name)
		if ok != (want != "") || ok && got.Path != want {
			t.Errorf("%s: got %q, %v; want %q", name, got.Path, ok, want)
		}
	}
}
