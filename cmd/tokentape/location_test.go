package main

import (
	"testing"

	"github.com/tokentape/tokentape/internal/testenv"
)

func TestObjectStorage(t *testing.T) {
	runScripts(t, "testdata/s3", testenv.AWSVariables(testenv.Seaweed(t)))
}
