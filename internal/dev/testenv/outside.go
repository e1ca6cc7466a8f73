package testenv

import (
	"errors"
	"fmt"
	"os"
	"slices"
)

// T is the part of testing.TB that finding and starting an engine needs.
type T interface {
	Helper()
	Fatal(args ...any)
	Fatalf(format string, args ...any)
	Skipf(format string, args ...any)
	Cleanup(func())
	TempDir() string
}

// With lets a program that is no test, such as the benchmark, start engines.
// They end when f does. What would fail or skip a test ends f, and is the error.
func With(f func(T) error) (err error) {
	var s scope
	defer func() {
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
		switch cause := recover().(type) {
		case nil:
		case failure:
			err = errors.New(string(cause))
		default:
			panic(cause)
		}
	}()
	return f(&s)
}

type scope struct{ cleanups []func() }

// A failure is the panic by which a scope leaves the function given to With.
type failure string

func (*scope) Helper()                            {}
func (*scope) Fatal(args ...any)                  { panic(failure(fmt.Sprint(args...))) }
func (*scope) Fatalf(format string, args ...any)  { panic(failure(fmt.Sprintf(format, args...))) }
func (s *scope) Skipf(format string, args ...any) { s.Fatalf(format, args...) }
func (s *scope) Cleanup(f func())                 { s.cleanups = append(s.cleanups, f) }

func (s *scope) TempDir() string {
	dir, err := os.MkdirTemp("", "testenv")
	if err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}
