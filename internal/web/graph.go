package web

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/summaryctl/summaryctl/summaries"
)

// The graph's measures, in pixels. A label of longestLabel characters fills a node.
const (
	nodeWidth, nodeHeight = 256, 44
	columnStep, rowStep   = nodeWidth + 110, nodeHeight + 12
	longestLabel          = 29
)

// graph lays out sources and summaries in columns, with each summary to the right of all that it reads.
type graph struct {
	Width, Height         int
	NodeWidth, NodeHeight int
	Nodes                 []*node
	Edges                 []string // SVG paths
}

type node struct {
	Name, Detail string
	State        string // "source" for a table that is not a summary
	X, Y         int

	column int
	inputs []*node
}

// Label is the name, cut to fit. It keeps the end, since names differ there more than in their schema.
func (n *node) Label() string {
	if runes := []rune(n.Name); len(runes) > longestLabel {
		return "…" + string(runes[len(runes)-longestLabel+1:])
	}
	return n.Name
}

func drawGraph(status *summaries.Status) graph {
	g := graph{NodeWidth: nodeWidth, NodeHeight: nodeHeight, Nodes: connect(status)}
	var columns [][]*node
	for _, n := range g.Nodes {
		for len(columns) <= n.column {
			columns = append(columns, nil)
		}
		columns[n.column] = append(columns[n.column], n)
	}
	for i, column := range columns {
		// Fewer edges cross when a node stands level with its inputs.
		slices.SortStableFunc(column, func(a, b *node) int { return cmp.Compare(a.level(), b.level()) })
		free := 0
		for _, n := range column {
			n.X, n.Y = i*columnStep, max(free, n.level())
			free = n.Y + rowStep
			g.Width, g.Height = n.X+nodeWidth, max(g.Height, n.Y+nodeHeight)
			for _, in := range n.inputs {
				g.Edges = append(g.Edges, edge(in, n))
			}
		}
	}
	return g
}

// connect returns the nodes, each with its inputs and its column.
func connect(status *summaries.Status) []*node {
	var nodes []*node
	byName := map[string]*node{}
	add := func(n *node) {
		if byName[n.Name] == nil {
			byName[n.Name], nodes = n, append(nodes, n)
		}
	}
	for _, s := range status.Summaries {
		add(&node{Name: s.Name, State: s.State, Detail: s.State + " · lag " + short(seconds(s.LagSeconds)), column: 1})
	}
	for _, s := range status.Sources {
		add(&node{Name: s.Name, State: "source", Detail: "outbox " + humanize.IBytes(uint64(s.OutboxBytes))})
	}
	for _, s := range status.Summaries {
		for _, name := range s.Sources {
			if in := byName[name]; in != nil {
				byName[s.Name].inputs = append(byName[s.Name].inputs, in)
			}
		}
	}
	// No chain is longer than the number of summaries.
	for range status.Summaries {
		for _, n := range nodes {
			for _, in := range n.inputs {
				n.column = max(n.column, in.column+1)
			}
		}
	}
	return nodes
}

func (n *node) level() int {
	sum := 0
	for _, in := range n.inputs {
		sum += in.Y
	}
	return sum / max(1, len(n.inputs)) / rowStep * rowStep
}

func edge(from, to *node) string {
	const arrow = 7
	x1, y1, x2, y2 := from.X+nodeWidth, from.Y+nodeHeight/2, to.X-arrow, to.Y+nodeHeight/2
	return fmt.Sprintf("M%d %d C%d %d %d %d %d %d", x1, y1, (x1+x2)/2, y1, (x1+x2)/2, y2, x2, y2)
}
