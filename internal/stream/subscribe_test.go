package stream

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

func TestOnlyASecondSilenceInARowEndsASubscription(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s silences
		expect := func(what string, after time.Duration, err error, passing bool) {
			t.Helper()
			time.Sleep(after)
			if s.passing(err) != passing {
				t.Errorf("%s: want passing to be %t", what, passing)
			}
		}
		expect("another error", 0, jetstream.ErrConsumerDeleted, false)
		expect("the first silence", 0, jetstream.ErrNoHeartbeat, true)
		s.broken()
		expect("one after a message", 2*heartbeat, jetstream.ErrNoHeartbeat, true)
		expect("one long after", time.Minute, jetstream.ErrNoHeartbeat, true)
		expect("one straight after", 2*heartbeat, jetstream.ErrNoHeartbeat, false)
	})
}
