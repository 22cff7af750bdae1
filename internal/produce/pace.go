package produce

import (
	"cmp"
	"math"
	"time"

	"github.com/summaryctl/summaryctl/internal/service"
)

const (
	// asleepAfter is how long no transaction at all has to end for the producer to poll at its slowest.
	asleepAfter = 4 * time.Second
	// strained is how many times its quickest a cut may take, on average, before the pause grows.
	strained = 2.4
	// longestBackoff bounds the lag that a strained server adds.
	longestBackoff = 50 * time.Millisecond
)

// pace decides how long the producer pauses between two looks at the snapshot.
type pace struct {
	least    time.Duration // between two batches
	cutting  time.Duration // the recent average time to cut one
	quickest time.Duration // the shortest such time, slowly forgotten
	quiet    time.Duration // since the last one
}

// afterBatch backs off when batches keep taking longer to cut than they can. The server is then short of time, and
// fewer of them leave more to the writers. One that is merely slow or far away is not.
func (p *pace) afterBatch(took time.Duration) time.Duration {
	p.quiet = 0
	p.quickest = min(took, cmp.Or(p.quickest+p.quickest/1000, took))
	p.cutting += (min(took, 10*p.quickest) - p.cutting) / 16
	strain := float64(p.cutting) / (strained * float64(p.quickest+1))
	return max(p.least, min(time.Duration(float64(p.least)*math.Pow(strain, 6)), longestBackoff))
}

// afterNothing is short at first, since one write often follows another.
func (p *pace) afterNothing(sinceAnyCommit time.Duration) time.Duration {
	if sinceAnyCommit > asleepAfter {
		return max(p.least, service.UntilBeat(100*time.Millisecond))
	}
	pause := max(p.least, min(max(p.quiet/8, 2*time.Millisecond), 20*time.Millisecond))
	p.quiet += pause
	return pause
}
