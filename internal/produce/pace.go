package produce

import (
	"cmp"
	"math"
	"time"

	"github.com/summaryctl/summaryctl/internal/service"
)

const (
	// asleepAfter is how long the database must be idle before the producer polls at its slowest rate.
	asleepAfter = 4 * time.Second
	// strained is the ratio of the average cut time to the quickest above which the pause grows.
	strained = 2.4
	// longestBackoff bounds the lag that a strained server adds.
	longestBackoff = 50 * time.Millisecond
)

// pace decides how long the producer pauses between two polls of the snapshot.
type pace struct {
	least    time.Duration // between two batches
	cutting  time.Duration // the recent average time to cut one
	quickest time.Duration // the shortest such time, slowly forgotten
	quiet    time.Duration // since the last one
}

// afterBatch backs off when cuts keep taking much longer than the quickest one. That indicates an overloaded server, not
// just a slow or distant one, and fewer batches leave more capacity for the writers.
func (p *pace) afterBatch(took time.Duration) time.Duration {
	p.quiet = 0
	p.quickest = min(took, cmp.Or(p.quickest+p.quickest/1000, took))
	p.cutting += (min(took, 10*p.quickest) - p.cutting) / 16
	strain := float64(p.cutting) / (strained * float64(p.quickest+1))
	return max(p.least, min(time.Duration(float64(p.least)*math.Pow(strain, 6)), longestBackoff))
}

// afterNothing returns the pause after an empty poll. It is short at first, since one write often follows another.
func (p *pace) afterNothing(sinceAnyCommit time.Duration) time.Duration {
	if sinceAnyCommit > asleepAfter {
		return max(p.least, service.UntilBeat(100*time.Millisecond))
	}
	pause := max(p.least, min(max(p.quiet/8, 2*time.Millisecond), 20*time.Millisecond))
	p.quiet += pause
	return pause
}
