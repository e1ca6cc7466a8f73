package bench

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strconv"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/render"
)

// A ResultFile is what --save-result and its companions ask for.
type ResultFile struct {
	Dir, Name string
	// Append adds a line to the file.
	Append bool
	// Backend is the name as the user spelled it: "vllm" or "openai".
	Backend, Label string
	// Metadata holds pairs written as KEY=VALUE.
	Metadata []string
}

func (b *Benchmark) resultPath(f ResultFile, run capture.Run) string {
	name := f.Name
	if name == "" {
		pace := pythonFloat(b.Arrivals.Rate) + "qps"
		if a := b.Arrivals; a.Ramp != "" {
			pace = fmt.Sprintf("ramp-up-%s-%.0fqps-%.0fqps", a.Ramp, a.Rate, a.EndRate)
		}
		if b.Replay.MaxConcurrency > 0 {
			pace += "-concurrency" + strconv.Itoa(b.Replay.MaxConcurrency)
		}
		model := path.Base(filepath.ToSlash(b.Model))
		name = fmt.Sprintf("%s-%s-%s-%s.json", cmp.Or(f.Label, f.Backend), pace, model, run.Ended.Local().Format(dateLayout))
	}
	return f.inDir(name)
}

// inDir joins as Python does: an absolute name ignores the folder.
func (f ResultFile) inDir(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(f.Dir, name)
}

// Prepare makes the file's folder and tries it, before a long run is spent.
func (f ResultFile) Prepare() error {
	name := f.inDir(cmp.Or(f.Name, f.Label+"-.json"))
	if info, err := os.Stat(name); err == nil {
		if info.IsDir() {
			return fmt.Errorf("the result file %s is a folder", name)
		}
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return fmt.Errorf("making the folder for the result: %w", err)
	}
	probe, err := os.CreateTemp(filepath.Dir(name), ".tokentape-")
	if err != nil {
		return fmt.Errorf("trying the folder for the result: %w", err)
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

// Save writes a result on one line, and returns the file's path.
func (b *Benchmark) Save(f ResultFile, run capture.Run, result render.Object) (string, error) {
	line, err := result.MarshalJSON()
	if err != nil {
		return "", err
	}
	name, mode := b.resultPath(f, run), os.O_TRUNC
	if f.Append {
		mode = os.O_APPEND
		if info, err := os.Stat(name); err == nil && info.Size() > 0 {
			line = append([]byte("\n"), line...)
		}
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|mode, 0o666)
	if err == nil {
		_, err = file.Write(line)
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		return "", fmt.Errorf("saving the result: %w", err)
	}
	return name, nil
}
