package stream

import (
	"errors"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
)

func TestOldServerIsRefusedByName(t *testing.T) {
	for _, version := range []string{"1.4.1", "2.2.0", "2.9.25"} {
		err := checkVersion(version)
		if _, final := errors.AsType[*Unusable](err); !final || !strings.Contains(err.Error(), "nats-server "+version+" is too old") {
			t.Errorf("%s gave %v", version, err)
		}
	}
	for _, version := range []string{"2.10.0", "2.11.0-RC.1", server.VERSION, "3.0.0"} {
		if err := checkVersion(version); err != nil {
			t.Errorf("%s gave %v", version, err)
		}
	}
}
