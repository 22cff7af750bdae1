package consume

import (
	"hash/crc32"
	"slices"

	"github.com/summaryctl/summaryctl/internal/apply"
	"github.com/summaryctl/summaryctl/internal/changes"
	"github.com/summaryctl/summaryctl/internal/stream"
)

// inbox puts parts together into batches. A batch that is not whole is dropped, which leaves a gap.
type inbox struct {
	*stream.Subscription
	sources    []int32
	generation string

	open    string // the batch whose parts are arriving
	partial map[int32]*partial

	ready []apply.Batch
	bytes int64
	// reminder is the latest mark that says how far the summary should be, and brings no changes.
	reminder *stream.Mark
	ack      func() error
	share    float64 // of the budget, by the latest mark
}

type partial struct {
	data  *changes.Spool
	parts int
	crc   uint32
}

func (in *inbox) add(message stream.Message) {
	if message.Mark != nil {
		in.ack, in.share = message.Ack, message.Mark.Share
		in.end(message.Mark)
		return
	}
	part := message.Part
	if part.Batch != in.open {
		in.dropPartial()
		in.open, in.partial = part.Batch, map[int32]*partial{}
	}
	p := in.partial[part.Source]
	if p == nil {
		p = &partial{data: &changes.Spool{}}
		in.partial[part.Source] = p
	}
	// Duplicate and out-of-order parts are ignored. A missing part is detected by the count in the mark.
	if part.Index != p.parts {
		return
	}
	// A part that cannot be stored is treated as lost.
	if _, err := p.data.Write(part.Data); err != nil {
		in.dropPartial()
		return
	}
	p.parts, p.crc = p.parts+1, crc32.Update(p.crc, crc32.IEEETable, part.Data)
}

func (in *inbox) end(mark *stream.Mark) {
	whole := mark.Batch != ""
	for _, contents := range mark.Sources {
		p := in.partial[contents.Source]
		whole = whole && mark.Batch == in.open && p != nil && p.parts == contents.Parts && p.crc == contents.CRC
	}
	if !whole {
		in.remind(mark)
		return
	}
	batch := apply.Batch{ID: mark.Batch, Range: changes.Range{From: mark.From, To: mark.To}, Clock: mark.Clock, Tick: mark.Tick, Fingerprint: mark.Fingerprint}
	for _, contents := range mark.Sources {
		if p := in.partial[contents.Source]; p != nil {
			batch.Chunks = append(batch.Chunks, changes.Chunk{Source: contents.Source, Numbers: contents.Columns, Data: p.data})
			in.bytes += p.data.Len()
			delete(in.partial, contents.Source)
		}
	}
	in.ready = append(in.ready, batch)
}

func (in *inbox) remind(mark *stream.Mark) {
	if earlier := in.reminder; earlier != nil {
		mark.To = changes.Later(mark.To, earlier.To)
		if earlier.Tick && !mark.Tick {
			mark.Tick, mark.Clock = true, earlier.Clock
		}
	}
	in.reminder = mark
}

// full reports whether the inbox has reached the limit of what one transaction applies.
func (in *inbox) full() bool { return in.bytes >= mergedBytes || len(in.ready) >= mergedBatches }

func (in *inbox) waiting() bool { return len(in.ready) > 0 || in.reminder != nil }

// addsNothingTo reports whether a position covers all ready batches. It is false if there is a reminder or a tick.
func (in *inbox) addsNothingTo(position changes.Snapshot) bool {
	return in.reminder == nil && !slices.ContainsFunc(in.ready, func(b apply.Batch) bool { return b.Tick || !position.Covers(b.To) })
}

func (in *inbox) dropReady() {
	for _, batch := range in.ready {
		batch.Close()
	}
	in.ready, in.bytes, in.reminder = nil, 0, nil
}

func (in *inbox) dropPartial() {
	for _, p := range in.partial {
		p.data.Close()
	}
	in.open, in.partial = "", nil
}
