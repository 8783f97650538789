package frame

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func encode(r kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("app")).AppendRequest(nil, r, 7)
}

func parse(input []byte, limit int) (h Header, _ kmsg.Request, _ error) {
	whole, err := Read(bytes.NewReader(input), limit)
	if err != nil {
		return h, nil, err
	}
	h, rest, err := Split(whole)
	if err != nil {
		return h, nil, err
	}
	request, err := Decode(h, rest)
	return h, request, err
}

func TestProduceIsRefusedForItsPartitionsBeforeTheyAreDecoded(t *testing.T) {
	for partitions, refused := range map[int]bool{4095: false, 4096: true} {
		r := &kmsg.ProduceRequest{Version: 8, Topics: []kmsg.ProduceRequestTopic{{Partitions: make([]kmsg.ProduceRequestTopicPartition, partitions)}}}
		if _, _, err := parse(encode(r), MaxOtherBytes); errors.Is(err, ErrMalformed) != refused {
			t.Errorf("%d partitions: got %v", partitions, err)
		}
	}
}

func TestProduceIsRefusedForANameThatNoTopicCanHave(t *testing.T) {
	for size, refused := range map[int]bool{249: false, 250: true, 32_000: true} {
		r := &kmsg.ProduceRequest{Version: 8, Topics: []kmsg.ProduceRequestTopic{{Topic: strings.Repeat("x", size)}}}
		if _, _, err := parse(encode(r), MaxOtherBytes); errors.Is(err, ErrMalformed) != refused {
			t.Errorf("%d bytes: got %v", size, err)
		}
	}
}

func FuzzFrame(f *testing.F) {
	f.Add(encode(&kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "app"}))
	f.Add(encode(&kmsg.MetadataRequest{Version: 8, Topics: []kmsg.MetadataRequestTopic{{Topic: new("events")}}}))
	f.Add(encode(&kmsg.ProduceRequest{Version: 7, Topics: []kmsg.ProduceRequestTopic{{Topic: "events", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: []byte("records")}}}}}))
	f.Add([]byte("\x00\x00\x00\x0f\x00\x12\x00\x03\x00\x00\x00\x07\xff\xff\xff\xff\xff\xff\x07"))
	f.Fuzz(func(t *testing.T, input []byte) {
		h, request, err := parse(input, 4096)
		if err == nil && (request.Key() != int16(h.Key) || request.GetVersion() != h.Version || len(h.Client) > maxClientBytes) {
			t.Fatalf("the header %+v has become %+v", h, request)
		}
	})
}

func TestFetchPiecesAreWhatKmsgWouldWrite(t *testing.T) {
	topic := kmsg.FetchResponseTopic{Topic: "events"}
	for i, size := range []int{0, leastPieceBytes, 10, 2 * leastPieceBytes} {
		topic.Partitions = append(topic.Partitions, kmsg.FetchResponseTopicPartition{
			Partition: int32(i), ErrorCode: 1, HighWatermark: 2, LastStableOffset: 3, LogStartOffset: -1, PreferredReadReplica: -1, RecordBatches: bytes.Repeat([]byte{byte(i)}, size),
		})
	}
	for version := int16(4); version <= 11; version++ {
		r := &kmsg.FetchResponse{Version: version, ThrottleMillis: 4, ErrorCode: 5, SessionID: 6, Topics: []kmsg.FetchResponseTopic{topic, {Topic: "none"}, topic}}
		if !bytes.Equal(bytes.Join(FetchPieces(7, r), nil), Append(nil, 7, r)) {
			t.Errorf("version %d differs", version)
		}
	}
}
