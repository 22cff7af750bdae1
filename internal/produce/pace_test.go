package produce

import (
	"testing"
	"time"
)

func TestOnlyLastingStrainSlowsTheBatches(t *testing.T) {
	for _, usual := range []time.Duration{time.Millisecond, 30 * time.Millisecond} {
		p := pace{least: 2 * time.Millisecond}
		after := func(batches int, took time.Duration) (pause time.Duration) {
			for range batches {
				pause = p.afterBatch(took)
			}
			return pause
		}
		after(50, usual)
		if pause := after(1, time.Minute); pause != p.least {
			t.Errorf("where a cut takes %s, one slow batch gave a pause of %s", usual, pause)
		}
		if pause := after(50, time.Second); pause != longestBackoff {
			t.Errorf("where a cut takes %s, many slow batches gave a pause of %s", usual, pause)
		}
		if pause := after(40, usual); pause != p.least {
			t.Errorf("where a cut takes %s, the pause stayed at %s once batches were quick again", usual, pause)
		}
	}
}
