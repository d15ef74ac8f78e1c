#!/bin/bash
source "$TESTS/runners_lib.sh"

command -v go >/dev/null || skip "there is no go; 'scripts/setup suites' installs it"
export GOCACHE=$SCRATCH/go-cache GOPATH=$SCRATCH/go GOPROXY=off
printf 'module queue\n\ngo 1.19\n' >go.mod
cat >queue_test.go <<'END'
package queue

import (
	"os"
	"testing"
)

func TestDrain(t *testing.T) {
	runs, _ := os.ReadFile(os.Getenv("RUNS"))
	os.WriteFile(os.Getenv("RUNS"), append(runs, '.'), 0600)
	if len(runs) > 0 {
		t.Fatal("the queue is not empty")
	}
}
END
expect_hunt 1 "$(recipe 'go test')"
grep -rqF .debug_line flaky || fail 'the recorded binary has no line table'
