package stream

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/google/uuid"
)

const someBatch = "3f0c1c9e-5b1a-4a55-9d0e-0c6f1f7f2b11"

func decodeWith(version, batch, source, part string, data []byte) (Message, error) {
	headers := map[string]string{headerVersion: version, headerBatch: batch, headerSource: source, headerPart: part}
	return Decode(func(name string) string { return headers[name] }, data)
}

func TestDecodeRefuses(t *testing.T) {
	for name, m := range map[string][5]string{
		"an earlier version":   {"1", "", "", "", "{}"},
		"no version":           {"", "", "", "", "{}"},
		"a later version":      {"3", "", "", "", "{}"},
		"a mark cut short":     {"2", "", "", "", `{"batch":`},
		"a bad snapshot":       {"2", "", "", "", `{"to": "9:x:"}`},
		"a batch with no end":  {"2", "", "", "", `{"batch": "` + someBatch + `"}`},
		"a bad batch id":       {"2", "", "", "", `{"batch": "7", "to": "9:9:"}`},
		"a part with no batch": {"2", "", "1", "0", ""},
		"a negative part":      {"2", someBatch, "1", "-1", ""},
		"a source past int4":   {"2", someBatch, "2147483648", "0", ""},
	} {
		if got, err := decodeWith(m[0], m[1], m[2], m[3], []byte(m[4])); err == nil {
			t.Errorf("%s was read as %+v", name, got)
		}
	}
}

// FuzzDecode checks that whatever is accepted is fit for a consumer, and means the same when sent again.
func FuzzDecode(f *testing.F) {
	f.Add("2", someBatch, "3", "0", []byte("PGCOPY\n\xff\r\n\x00"))
	f.Add("2", "", "", "", []byte(`{"from": "740:740:", "to": "740:740:", "fingerprint": "f"}`))
	f.Add("2", "", "", "", []byte(`{"batch": "`+someBatch+`", "number": 7, "from": "740:744:740,742", "to": "745:745:", "clock": "2025-01-02T03:04:05.678Z",
		"tick": true, "fingerprint": "f", "sources": [{"source": 3, "columns": [1, 4], "parts": 2, "crc32": 99}]}`))
	f.Fuzz(func(t *testing.T, version, batch, source, part string, data []byte) {
		m, err := decodeWith(version, batch, source, part, data)
		switch {
		case err != nil:
			return
		case version != "2" || (m.Part == nil) == (m.Mark == nil):
			t.Fatalf("version %q gave %+v", version, m)
		case m.Part != nil:
			if m.Part.Index < 0 || uuid.Validate(m.Part.Batch) != nil || !bytes.Equal(m.Part.Data, data) {
				t.Fatalf("accepted %+v", m.Part)
			}
			return
		}
		if !m.Mark.To.IsZero() && !m.Mark.To.Covers(m.Mark.To) {
			t.Fatalf("the snapshot %s does not cover itself", m.Mark.To)
		}
		sent, err := json.Marshal(m.Mark)
		if err != nil {
			return // Go reads some time zones that it will not write
		}
		again, err := decodeWith(version, "", "", "", sent)
		if err != nil {
			t.Fatalf("%s: %v", sent, err)
		}
		if resent, _ := json.Marshal(again.Mark); !bytes.Equal(sent, resent) {
			t.Fatalf("%s became %s", sent, resent)
		}
	})
}
