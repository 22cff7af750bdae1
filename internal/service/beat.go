package service

import "time"

var start = time.Now()

// UntilBeat returns the time to the next multiple of every. Pollers that sleep so wake together, and waking the
// process is most of what an idle one costs.
func UntilBeat(every time.Duration) time.Duration { return every - time.Since(start)%every }
