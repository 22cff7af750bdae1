package definitions

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/summaryctl/summaryctl/internal/compile/query"
)

// ReadText reads SQL or settings, in any of the encodings that editors save.
func ReadText(r io.Reader) (string, error) {
	// UTF-16 takes two bytes a character, and anything longer is refused as it is parsed.
	data, err := io.ReadAll(io.LimitReader(r, 4*query.MaxBytes))
	if err != nil {
		return "", err
	}
	if len(data) == 4*query.MaxBytes {
		return "", fmt.Errorf("it is longer than the limit of %d bytes; move long lists into a table", query.MaxBytes)
	}
	text, err := query.Decode(data)
	if !strings.Contains(text, "\n") {
		text = strings.ReplaceAll(text, "\r", "\n") // as old Macs ended lines
	}
	return text, err
}

// ReadFile is ReadText for a path.
func ReadFile(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }() // it was only read
	text, err := ReadText(file)
	if err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return text, err
}

// ReadFolder reads each NAME.sql in a folder, and returns them each after those that it reads.
func ReadFolder(folder string) ([]File, error) {
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, fmt.Errorf("%w; give the folder that holds one NAME.sql for each summary", err)
	}
	var files []File
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(folder, entry.Name())
		if strings.HasSuffix(strings.ToLower(name), ".sql.txt") {
			return nil, fmt.Errorf("%s: an editor seems to have added .txt; rename it, or move it away", path)
		}
		if entry.IsDir() || strings.HasPrefix(name, ".") || !strings.EqualFold(filepath.Ext(name), ".sql") {
			continue
		}
		text, err := ReadFile(path)
		if err != nil {
			return nil, err
		}
		// macOS stores accented file names in decomposed Unicode (NFD).
		base := query.FoldCase(norm.NFC.String(strings.TrimSuffix(name, filepath.Ext(name))))
		file, err := Parse(text, strings.SplitN(base, ".", 2))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		file.Path = path
		files = append(files, file)
	}
	return inDependencyOrder(files)
}
