package cli

import (
	"io"
	"os"
	"strings"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// progressBar draws a build's progress on a terminal. Elsewhere it only says when the build has to wait.
type progressBar struct {
	to   io.Writer
	bar  *progressbar.ProgressBar
	said string
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func (p *progressBar) show(summary, step string, done, total int) {
	text := summary + ": " + step
	if !isTerminal(p.to) {
		if strings.HasPrefix(step, "waiting") && text != p.said {
			p.said = text
			_, _ = io.WriteString(p.to, text+"\n") // progress is best effort
		}
		return
	}
	if p.bar == nil || p.bar.GetMax() != total {
		p.clear()
		p.bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(p.to), progressbar.OptionShowCount(), progressbar.OptionSetWidth(20),
			progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(true), progressbar.OptionClearOnFinish())
	}
	p.bar.Describe(text)
	_ = p.bar.Set(done)
	if done == total {
		p.clear()
	}
}

func (p *progressBar) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}
