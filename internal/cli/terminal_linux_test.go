package cli_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// onTerminal runs a command with its output on a pseudo-terminal, and returns what was drawn.
func (u *user) onTerminal(args ...string) string {
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(u.t, err)
	defer screen.Close()
	must(u.t, unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	must(u.t, err)
	terminal, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	must(u.t, err)
	cmd := u.Command(u.t.Context(), args...)
	cmd.Stdout, cmd.Stderr = terminal, terminal
	must(u.t, cmd.Start())
	must(u.t, terminal.Close())
	drawn, _ := io.ReadAll(screen) // it ends with an error once the command has closed its side
	if err := cmd.Wait(); err != nil {
		u.t.Fatalf("%v\n%s", err, drawn)
	}
	return string(drawn)
}

func TestProgressShowsOnATerminal(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	for _, command := range []struct {
		args   []string
		result string
	}{
		{[]string{"create", "counts", "--query", deptCounts}, "public.counts is ready (delta maintenance)"},
		{[]string{"rebuild", "counts"}, "rebuilt counts"},
	} {
		drawn := u.onTerminal(command.args...)
		mentions(t, drawn, "\rpublic.counts: ", "%")
		if !strings.Contains(drawn, " \r"+command.result+"\r\n") {
			t.Errorf("the bar was not cleared for the result: %q", drawn)
		}
	}
}
