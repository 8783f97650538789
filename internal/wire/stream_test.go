package wire

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
)

func readTexts(file []byte) (texts []string, err error) {
	s, err := UnsealFile(bytes.NewReader(file), int64(len(file)))
	for err == nil {
		var text string
		if text, err = Next(s, (*Reader).Text); err == nil {
			texts = append(texts, text)
		}
	}
	return texts, err
}

func TestStreamReadsRecordsOfAnySizeWhereverAReadEnds(t *testing.T) {
	for first := minReadBytes - 8; first <= minReadBytes; first++ {
		want := []string{strings.Repeat("a", first), strings.Repeat("b", 200), "", strings.Repeat("c", 9*minReadBytes), "d"}
		var body []byte
		for _, text := range want {
			body = AppendBytes(body, text)
		}
		if got, err := readTexts(Seal(slices.Clone(body), 0)); !errors.Is(err, io.EOF) || !slices.Equal(got, want) {
			t.Fatalf("after %d bytes: %d records, and %v", first, len(got), err)
		}
		if got, err := readTexts(Seal(body[:len(body)-1], 0)); !errors.Is(err, ErrMalformed) || !slices.Equal(got, want[:4]) {
			t.Fatalf("cut short: %d records, and %v", len(got), err)
		}
	}
}

func TestFileThatIsDamagedOrErasedYieldsNoRecord(t *testing.T) {
	intact := Seal(AppendBytes(nil, "text"), 0)
	files := [][]byte{make([]byte, 4)}
	for i := range intact {
		flipped := slices.Clone(intact)
		flipped[i] ^= 1
		files = append(files, flipped, intact[:i])
	}
	for _, file := range files {
		if got, err := readTexts(file); !errors.Is(err, ErrChecksum) || got != nil {
			t.Errorf("%x: got %q, and %v", file, got, err)
		}
	}
}
