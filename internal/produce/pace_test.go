package produce

import (
	"testing"
	"time"
)

func TestOnlyLastingStrainSlowsTheBatches(t *testing.T) {
	p := pace{least: 5 * time.Millisecond}
	after := func(batches int, took time.Duration) (pause time.Duration) {
		for range batches {
			pause = p.afterBatch(took)
		}
		return pause
	}
	after(50, 3*time.Millisecond)
	if pause := after(1, time.Minute); pause != p.least {
		t.Errorf("one slow batch gave a pause of %s", pause)
	}
	if pause := after(50, time.Second); pause != 10*p.least {
		t.Errorf("many slow batches gave a pause of %s", pause)
	}
	if pause := after(20, 3*time.Millisecond); pause != p.least {
		t.Errorf("the pause stayed at %s once batches were quick again", pause)
	}
}
