package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// plot draws a bar for each contender's median of one measure, and a line over the range of its samples.
func plot(measure string, f figures) string {
	const width, labelWidth, barsWidth, top, rowHeight, barHeight = 760, 320, 360, 40, 28, 18
	bars := slices.DeleteFunc(slices.Clone(f), func(s series) bool { return s.Measure != measure })
	longest := 1e-9
	for _, bar := range bars {
		longest = max(longest, slices.Max(bar.Samples))
	}
	x := func(value float64) float64 { return labelWidth + value/longest*barsWidth }

	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">
<rect width="100%%" height="100%%" fill="white"/>
<text x="12" y="24" font-weight="bold">%s</text>
`, width, top+len(bars)*rowHeight+6, html.EscapeString(measure))
	for i, bar := range bars {
		y, middle, colour := top+i*rowHeight, median(bar.Samples), "#2b6cb0"
		if slices.Contains([]string{noCapture, plainInsert, directTrigger, pgIvm, refresh}, bar.Contender) {
			colour = "#a0aec0"
		}
		low, high := x(slices.Min(bar.Samples)), x(slices.Max(bar.Samples))
		fmt.Fprintf(&svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`+"\n", labelWidth-8, y+14, html.EscapeString(bar.Contender))
		fmt.Fprintf(&svg, `<rect x="%d" y="%d" width="%.1f" height="%d" fill="%s"/>`+"\n", labelWidth, y, max(1, x(middle)-labelWidth), barHeight, colour)
		fmt.Fprintf(&svg, `<path d="M%.1f %dH%.1f" stroke="black"/>`+"\n", low, y+barHeight/2, high)
		fmt.Fprintf(&svg, `<text x="%.1f" y="%d">%s</text>`+"\n", high+6, y+14, show(middle))
	}
	return svg.String() + "</svg>\n"
}
