package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/summaryctl/summaryctl/internal/test/testenv/cluster"
)

// clockTick is the unit of the times in /proc, on every architecture that Go supports.
const clockTick = 10 * time.Millisecond

// cpuTime returns what a process and its children have used, those that have ended included.
func cpuTime(pid int) time.Duration {
	paths, err := filepath.Glob("/proc/[0-9]*/stat")
	must(err)
	var total time.Duration
	for _, path := range paths {
		stat, err := os.ReadFile(path)
		if err != nil {
			continue // it has just ended
		}
		if self, parent, used := parseStat(string(stat)); self == pid || parent == pid {
			total += used
		}
	}
	return total
}

// parseStat reads a line of /proc/PID/stat. The program's name, in brackets, may hold anything.
func parseStat(stat string) (pid, parent int, used time.Duration) {
	const parentField, firstTime, lastTime = 1, 11, 14 // counted after the name; the times are utime, stime, cutime and cstime
	head, _, _ := strings.Cut(stat, " ")
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= lastTime {
		return 0, 0, 0
	}
	for _, field := range fields[firstTime : lastTime+1] {
		used += time.Duration(integer(field)) * clockTick
	}
	return integer(head), integer(fields[parentField]), used
}

func integer(text string) int {
	value, err := strconv.Atoi(text)
	must(err)
	return value
}

// serverCPU covers the postmaster and every process that it has started.
func serverCPU(server *cluster.Cluster) time.Duration {
	content, err := os.ReadFile(filepath.Join(server.DataDir(), "postmaster.pid"))
	must(err)
	pid, _, _ := strings.Cut(string(content), "\n")
	return cpuTime(integer(pid))
}

func kilobytes(path, field string) (float64, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	match := regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(content)
	if match == nil {
		return 0, fmt.Errorf("%s has no %s", path, field)
	}
	return strconv.ParseFloat(string(match[1]), 64)
}

// peakMegabytes returns the most resident memory that a process has held.
func peakMegabytes(pid int) (float64, error) {
	peak, err := kilobytes(fmt.Sprintf("/proc/%d/status", pid), "VmHWM")
	return peak * 1024 / 1e6, err
}

func describeHardware() (string, error) {
	memory, err := kilobytes("/proc/meminfo", "MemTotal")
	if err != nil {
		return "", err
	}
	info, err := os.ReadFile("/proc/cpuinfo")
	model := runtime.GOARCH
	if match := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); match != nil {
		model = string(match[1])
	}
	return fmt.Sprintf("%d cores of %s, %.0f GiB", runtime.NumCPU(), model, memory/(1<<20)), err
}
