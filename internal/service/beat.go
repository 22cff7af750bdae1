package service

import "time"

var start = time.Now()

// UntilBeat returns the time to the next multiple of every. Pollers that use it wake together, which matters because
// wakeups are most of an idle process's CPU time.
func UntilBeat(every time.Duration) time.Duration { return every - time.Since(start)%every }
