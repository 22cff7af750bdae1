package subscriber

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os/exec"
	"path/filepath"
	"time"
)

func eachLine(r io.Reader, take func([]byte)) {
	for lines := bufio.NewReader(r); ; {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return // a line that was cut short does not count
		}
		take(line[:len(line)-1])
	}
}

// ReadProgram takes the events that a program prints, until it ends.
func (c *Copy) ReadProgram(cmd *exec.Cmd) error {
	var log bytes.Buffer
	cmd.Stderr = &log
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	eachLine(out, c.Take)
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, log.Bytes()[max(0, log.Len()-1000):])
	}
	return nil
}

// BuildExample compiles a folder of examples/ into dir.
func BuildExample(dir, name string) (string, error) {
	path := filepath.Join(dir, filepath.Base(name))
	if out, err := exec.Command("go", "build", "-ldflags=-w", "-o", path, "github.com/summaryctl/summaryctl/examples/"+name).CombinedOutput(); err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", name, err, out)
	}
	return path, nil
}

// Client uses no proxy, and opens a connection for each request.
var Client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

// ReadHTTP takes events as an EventSource does, from each URL in turn: it resumes by Last-Event-ID until ctx ends, and
// gives up at any status but 200.
func (c *Copy) ReadHTTP(ctx context.Context, urls ...string) error {
	for try := 0; ctx.Err() == nil; try++ {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, urls[try%len(urls)], nil)
		if err != nil {
			return err
		}
		request.Header.Set("Last-Event-ID", c.Cursor())
		if response, err := Client.Do(request); err == nil {
			if err := c.ReadResponse(response); err != nil {
				return err
			}
		}
		time.Sleep(100 * time.Millisecond)
	}
	return nil
}

// ReadResponse takes the events of one answer, and checks that each commit, and nothing else, has its cursor as its id.
func (c *Copy) ReadResponse(response *http.Response) (err error) {
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		text, _ := io.ReadAll(response.Body) // only to explain the failure
		return fmt.Errorf("%s: %s", response.Status, text)
	}
	var id, data []byte
	eachLine(response.Body, func(line []byte) {
		if value, is := bytes.CutPrefix(line, []byte("id: ")); is {
			id = value
		} else if value, is := bytes.CutPrefix(line, []byte("data: ")); is {
			data = value
		} else if len(line) == 0 && data != nil {
			if isCommit := bytes.HasPrefix(data, []byte(`{"type":"commit"`)); isCommit != (id != nil) || !bytes.Contains(data, id) {
				err = fmt.Errorf("%s has the id %q", data, id)
			}
			c.Take(data)
			id, data = nil, nil
		}
	})
	return err
}
