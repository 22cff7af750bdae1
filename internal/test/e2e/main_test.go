// Package e2e tests the built binary against real servers, as a user drives it.
package e2e

import (
	"testing"

	"github.com/summaryctl/summaryctl/internal/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }
