package sse

import (
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/summaryctl/summaryctl/internal/feed"
)

// patience is how long a subscriber may read nothing before it is disconnected.
const patience = 30 * time.Second

// events is the answer to one request. It starts with its first write, so that a refusal can come until then.
type events struct {
	w       http.ResponseWriter
	control *http.ResponseController
	expires time.Time

	started, unflushed, failed bool
	wroteAt                    time.Time
}

func (e *events) write(parts ...string) (err error) {
	if !e.started {
		e.w.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
		e.w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold events back
		parts, e.started = append([]string{"retry: 1000\n\n"}, parts...), true
	}
	if time.Since(e.wroteAt) > time.Second {
		e.wroteAt = time.Now()
		deadline := e.wroteAt.Add(patience)
		// The extra moment is for the answer's last words.
		if last := e.expires.Add(time.Second); !e.expires.IsZero() && last.Before(deadline) {
			deadline = last
		}
		err = e.control.SetWriteDeadline(deadline)
	}
	for _, part := range parts {
		if err == nil {
			_, err = io.WriteString(e.w, part)
		}
	}
	e.unflushed, e.failed = true, e.failed || err != nil
	return err
}

func (e *events) send(event feed.Event) error {
	if time.Now().After(e.expires) {
		return errExpired
	} else if event.Type == feed.Commit {
		return e.write("id: ", event.Cursor, "\ndata: ", string(event.JSON()), "\n\n")
	}
	return e.write("data: ", string(event.JSON()), "\n\n")
}

// flush sends what was written. After a silence it sends a comment, so that a proxy keeps the connection.
func (e *events) flush() (err error) {
	if !e.unflushed && time.Since(e.wroteAt) > feed.Heartbeat/2 {
		err = e.write(":\n\n")
	}
	if err == nil && e.unflushed {
		err = e.control.Flush()
	}
	e.unflushed, e.failed = false, e.failed || err != nil
	return err
}

// end says in a comment why the events end.
func (e *events) end(why string) {
	_ = e.write(": ", strings.Join(strings.Fields(why), " "), "\n\n") // the subscriber may be gone
}
