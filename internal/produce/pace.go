package produce

import (
	"math"
	"time"

	"github.com/summaryctl/summaryctl/internal/service"
)

// asleepAfter is how long no transaction at all has to end for the producer to poll at its slowest.
const asleepAfter = 4 * time.Second

// pace decides how long the producer pauses between two looks at the snapshot.
type pace struct {
	least   time.Duration // between two batches
	cutting time.Duration // the recent average time to cut one
	quiet   time.Duration // since the last one
}

// afterBatch backs off when batches keep taking long to cut. The server is then short of time, and fewer of
// them leave more to the writers.
func (p *pace) afterBatch(took time.Duration) time.Duration {
	p.quiet = 0
	p.cutting += (min(took, 5*p.least) - p.cutting) / 8
	strain := float64(p.cutting) / (1.2 * float64(p.least))
	return time.Duration(float64(p.least) * min(max(math.Pow(strain, 4), 1), 10))
}

// afterNothing is short at first, since one write often follows another.
func (p *pace) afterNothing(sinceAnyCommit time.Duration) time.Duration {
	if sinceAnyCommit > asleepAfter {
		return service.UntilBeat(100 * time.Millisecond)
	}
	pause := min(max(p.quiet/8, 2*time.Millisecond), 20*time.Millisecond)
	p.quiet += pause
	return pause
}
