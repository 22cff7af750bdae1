// Package stream carries batches over JetStream. It is the only importer of NATS.
//
// The stream may lose, repeat or reorder messages, and nothing in it is needed to recover: a mark says exactly
// which parts make a batch, and whatever is missing is still in the outbox.
package stream

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/summaryctl/summaryctl/internal/changes"
)

// Version is the version of the messages.
const Version = 2

const (
	headerVersion = "Summaryctl-Version"
	headerBatch   = "Summaryctl-Batch"
	headerSource  = "Summaryctl-Source"
	headerPart    = "Summaryctl-Part"
)

// Part is a piece of one source's changes in a batch. It may end in the middle of a row.
type Part struct {
	Batch  string
	Source int32
	Index  int
	Data   []byte
}

// Mark ends a batch for one summary.
type Mark struct {
	// Batch is empty in a mark that carries nothing and asks the consumer to catch up from the outbox.
	Batch  string `json:"batch,omitempty"`
	Number int64  `json:"number,omitempty"`
	// The summary's sources had no change between From and To but those in the parts.
	From        changes.Snapshot `json:"from"`
	To          changes.Snapshot `json:"to"`
	Clock       time.Time        `json:"clock"`
	Tick        bool             `json:"tick,omitempty"`
	Fingerprint string           `json:"fingerprint"`
	Sources     []Contents       `json:"sources,omitempty"`
	// Share, if set, is the most cores that the summary is to take while nobody waits for it.
	Share float64 `json:"share,omitempty"`
}

// Contents describes the parts of one source.
type Contents struct {
	Source  int32   `json:"source"`
	Columns []int16 `json:"columns"`
	Parts   int     `json:"parts"`
	CRC     uint32  `json:"crc32"`
}

// Message is a part or a mark.
type Message struct {
	Part *Part
	Mark *Mark
	// More says that further messages were waiting when this one was delivered.
	More bool
	// Ack acknowledges this message and all before it.
	Ack func() error
}

// errOutdated is a message that an earlier release left in the stream. The outbox has whatever it carried.
var errOutdated = errors.New("a message has an earlier version")

// Decode reads a message, given the way to look up its headers.
func Decode(header func(string) string, data []byte) (Message, error) {
	if version := header(headerVersion); version == "1" {
		return Message{}, errOutdated
	} else if version != strconv.Itoa(Version) {
		return Message{}, fmt.Errorf("a message has version %.20q and this summaryctl reads version %d; run the same release everywhere", version, Version)
	}
	if header(headerPart) == "" {
		mark := &Mark{}
		if err := json.Unmarshal(data, mark); err != nil {
			return Message{}, fmt.Errorf("read a mark: %w", err)
		}
		if mark.Batch != "" && (uuid.Validate(mark.Batch) != nil || len(mark.Batch) != 36 || mark.To.IsZero()) {
			return Message{}, errors.New("a mark has no valid batch id or snapshot")
		}
		return Message{Mark: mark}, nil
	}
	source, badSource := strconv.ParseInt(header(headerSource), 10, 32)
	index, badIndex := strconv.ParseUint(header(headerPart), 10, 31)
	if err := errors.Join(badSource, badIndex, uuid.Validate(header(headerBatch))); err != nil {
		return Message{}, fmt.Errorf("read a part: %w", err)
	}
	return Message{Part: &Part{Batch: header(headerBatch), Source: int32(source), Index: int(index), Data: data}}, nil
}
