package main

import (
	"testing"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

func TestObjectStorage(t *testing.T) {
	runScripts(t, "testdata/s3", testenv.AWSVariables(testenv.Seaweed(t)))
}
