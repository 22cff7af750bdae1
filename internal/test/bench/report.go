package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const (
	docsDir     = "docs"
	pageName    = "performance.md"
	assetsDir   = "performance"
	resultsName = "results.json"
)

// report is the page, and the results from which its tables are made.
type report struct {
	dir     string
	results map[string]result
}

// openReport gives dir the page of templateDir unless it has one. It fails now on what would fail after measuring.
func openReport(dir, templateDir string) (*report, error) {
	r := &report{dir: dir, results: map[string]result{}}
	if err := os.MkdirAll(filepath.Join(dir, assetsDir), 0o755); err != nil {
		return nil, err
	}
	if stored, err := os.ReadFile(r.assetPath(resultsName)); err == nil {
		if err := json.Unmarshal(stored, &r.results); err != nil {
			return nil, fmt.Errorf("%s: %w", r.assetPath(resultsName), err)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	page, err := os.ReadFile(r.pagePath())
	if errors.Is(err, fs.ErrNotExist) {
		page, err = os.ReadFile(filepath.Join(templateDir, pageName))
	}
	if err != nil {
		return nil, err
	}
	return r, r.writePage(string(page))
}

func (r *report) pagePath() string { return filepath.Join(r.dir, pageName) }

func (r *report) assetPath(name string) string { return filepath.Join(r.dir, assetsDir, name) }

func (r *report) save() error {
	stored, err := json.MarshalIndent(r.results, "", " ")
	if err != nil {
		return err
	}
	if err := os.WriteFile(r.assetPath(resultsName), append(stored, '\n'), 0o644); err != nil {
		return err
	}
	page, err := os.ReadFile(r.pagePath())
	if err != nil {
		return err
	}
	return r.writePage(string(page))
}

func (r *report) writePage(page string) error {
	for name, generate := range sections {
		begin, end := "<!-- bench:"+name+" -->\n", "<!-- /bench:"+name+" -->"
		before, rest, _ := strings.Cut(page, begin)
		_, after, found := strings.Cut(rest, end)
		if !found {
			return fmt.Errorf("%s lacks the line %s, or %s after it", r.pagePath(), strings.TrimSpace(begin), end)
		}
		page = before + begin + generate(r.results) + end + after
	}
	return os.WriteFile(r.pagePath(), []byte(page), 0o644)
}
