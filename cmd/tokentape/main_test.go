package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestEveryCommandHasExamplesWithItsOwnFlags(t *testing.T) {
	for _, cmd := range newRoot().Commands() {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s has no example", cmd.Name())
		}
		for _, flag := range regexp.MustCompile(` --([\w-]+)`).FindAllStringSubmatch(cmd.Example, -1) {
			if cmd.Flags().Lookup(flag[1]) == nil {
				t.Errorf("an example of %s uses --%s, which it does not have", cmd.Name(), flag[1])
			}
		}
	}
}
