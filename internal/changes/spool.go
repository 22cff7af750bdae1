package changes

import (
	"bytes"
	"fmt"
	"io"
	"os"
)

// spoolMemory is how much a Spool holds before it spills to a file.
const spoolMemory = 128 << 10

// Spool holds bytes of any length in bounded memory. The zero value is empty.
type Spool struct {
	buffer []byte
	file   *os.File
	filed  int64
}

func (s *Spool) Write(data []byte) (int, error) {
	s.buffer = append(s.buffer, data...)
	if len(s.buffer) <= spoolMemory {
		return len(data), nil
	}
	if s.file == nil {
		file, err := os.CreateTemp("", "summaryctl-")
		if err != nil {
			return 0, fmt.Errorf("hold a large batch in a temporary file (check TMPDIR): %w", err)
		}
		// Once unlinked, the file is freed even if the process crashes.
		s.file = file
		if err := os.Remove(file.Name()); err != nil {
			return 0, err
		}
	}
	written, err := s.file.Write(s.buffer)
	s.filed, s.buffer = s.filed+int64(written), s.buffer[:0]
	return len(data), err
}

// Len returns the number of bytes written.
func (s *Spool) Len() int64 { return s.filed + int64(len(s.buffer)) }

// Reader reads all that was written, from the start.
func (s *Spool) Reader() io.Reader {
	if s.file == nil {
		return bytes.NewReader(s.buffer)
	}
	return io.MultiReader(io.NewSectionReader(s.file, 0, s.filed), bytes.NewReader(s.buffer))
}

// Close empties the spool.
func (s *Spool) Close() {
	if s.file != nil {
		_ = s.file.Close() // nothing in it is needed any more
	}
	*s = Spool{}
}
