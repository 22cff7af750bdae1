// Package e2e tests the built binary against real servers, as a user drives it.
package e2e

import (
	"flag"
	"fmt"
	"testing"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

func TestMain(m *testing.M) {
	if flag.Parse(); testing.Short() {
		fmt.Println("skipped: these tests take minutes, so -short leaves them out")
		return
	}
	testenv.Main(m)
}
