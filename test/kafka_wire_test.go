package test

import (
	"bytes"
	"compress/gzip"
	byteorder "encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// kafkaWire sends what no library would.
type kafkaWire struct {
	net.Conn
	t testing.TB
}

func dialKafka(t testing.TB, address string) kafkaWire {
	conn, err := net.Dial("tcp", address)
	check(t, err)
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	t.Cleanup(func() { check(t, conn.Close()) })
	return kafkaWire{conn, t}
}

func (w kafkaWire) send(r kmsg.Request) {
	check(w.t, w.SetDeadline(time.Now().Add(patience)))
	_, err := w.Write(kmsg.NewRequestFormatter().AppendRequest(nil, r, 7))
	check(w.t, err)
}

func (w kafkaWire) receive(into kmsg.Response) {
	w.t.Helper()
	var size [4]byte
	_, err := io.ReadFull(w, size[:])
	check(w.t, err)
	body := make([]byte, byteorder.BigEndian.Uint32(size[:]))
	_, err = io.ReadFull(w, body)
	check(w.t, err)
	if body = body[4:]; into.IsFlexible() {
		body = body[1:]
	}
	check(w.t, into.ReadFrom(body))
}

func (w kafkaWire) produced() (offset int64, _ error) {
	w.t.Helper()
	answer := kmsg.ProduceResponse{Version: 8}
	w.receive(&answer)
	return answer.Topics[0].Partitions[0].BaseOffset, kerr.ErrorForCode(answer.Topics[0].Partitions[0].ErrorCode)
}

func (w kafkaWire) produces(b rawBatch, wantOffset int64) {
	w.t.Helper()
	w.send(produceRequest(b.bytes()))
	offset, err := w.produced()
	check(w.t, err)
	equal(w.t, "the offset", offset, wantOffset)
}

func (w kafkaWire) isRefused(batch []byte, want *kerr.Error) {
	w.t.Helper()
	w.send(produceRequest(batch))
	_, err := w.produced()
	refusedWith(w.t, err, want)
}

func (w kafkaWire) isClosed() {
	w.t.Helper()
	if n, err := w.Read(make([]byte, 1)); n > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		w.t.Fatalf("the connection is open: %v", err)
	}
}

type rawBatch struct{ kmsg.RecordBatch }

func plainBatch(values ...string) rawBatch {
	b := rawBatch{kmsg.RecordBatch{Magic: 2, ProducerID: -1, NumRecords: int32(len(values)), LastOffsetDelta: int32(len(values) - 1)}}
	for i, value := range values {
		r := kmsg.Record{OffsetDelta: int32(i), Value: []byte(value)}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
	}
	return b
}

func (b rawBatch) numbered(epoch int16, sequence int32) rawBatch {
	b.ProducerID, b.ProducerEpoch, b.FirstSequence = 9, epoch, sequence
	return b
}

func (b rawBatch) bytes() []byte {
	const lengthEnd, checkedFrom = 12, 21
	encoded := b.AppendTo(nil)
	b.Length, b.CRC = int32(len(encoded)-lengthEnd), int32(crc32.Checksum(encoded[checkedFrom:], crc32.MakeTable(crc32.Castagnoli)))
	return b.AppendTo(nil)
}

func produceRequest(batch []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 8, Acks: -1, TimeoutMillis: int32(patience.Milliseconds()), Topics: []kmsg.ProduceRequestTopic{
		{Topic: "orders", Partitions: []kmsg.ProduceRequestTopicPartition{{Records: batch}}},
	}}
}

func TestKafkaResendIsStoredOnceEvenAfterAKill(t *testing.T) {
	t.Parallel()
	n := newKafkaNode(t)
	n.addTopic("orders", 1)
	first, second := plainBatch("a", "b").numbered(0, 0), plainBatch("c").numbered(0, 2)
	w := dialKafka(t, n.Kafka)
	for _, b := range []rawBatch{first, second, first} {
		w.send(produceRequest(b.bytes()))
	}
	for _, want := range []int64{0, 2, 0} {
		offset, err := w.produced()
		check(t, err)
		equal(t, "the offset", offset, want)
	}
	n.kill()
	n.serve()
	w = dialKafka(t, n.Kafka)
	w.produces(second, 2)
	w.produces(first, 0)
	w.isRefused(plainBatch("gap").numbered(0, 4).bytes(), kerr.OutOfOrderSequenceNumber)
	w.produces(plainBatch("d").numbered(1, 0), 3)
	w.isRefused(plainBatch("zombie").numbered(0, 3).bytes(), kerr.InvalidProducerEpoch)
	equal(t, "the stream", n.run("read orders --format payload").succeeds(), "a\nb\nc\nd\n")
}

func TestKafkaBatchIsRefusedWholeWithItsProperError(t *testing.T) {
	t.Parallel()
	n := newKafkaNode(t, "--max-packet-size", "1KiB")
	n.addTopic("orders", 1)
	w := dialKafka(t, n.Kafka)
	flipped := plainBatch("a").bytes()
	flipped[len(flipped)-2]++
	w.isRefused(flipped, kerr.CorruptMessage)
	w.isRefused(plainBatch("fits", string(make([]byte, 2000))).bytes(), kerr.MessageTooLarge)

	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write(make([]byte, 17<<20))
	check(t, errors.Join(err, packer.Close()))
	bomb := plainBatch("a")
	bomb.Attributes, bomb.Records = 1, packed.Bytes()
	w.isRefused(bomb.bytes(), kerr.MessageTooLarge)

	silent := produceRequest(plainBatch("unanswered").bytes())
	silent.Acks = 0
	w.send(silent)
	w.produces(plainBatch("answered"), 1)
	silent.Topics[0].Topic = "absent"
	w.send(silent)
	w.isClosed()
}

func TestKafkaRequestsThatAreUnsupportedOrTooLargeEndAtOnce(t *testing.T) {
	t.Parallel()
	n := newKafkaNode(t)
	w := dialKafka(t, n.Kafka)
	w.send(&kmsg.ApiVersionsRequest{Version: 4})
	var versions kmsg.ApiVersionsResponse
	w.receive(&versions)
	refusedWith(t, kerr.ErrorForCode(versions.ErrorCode), kerr.UnsupportedVersion)
	w.send(&kmsg.EndTxnRequest{Version: 3})
	ended := kmsg.EndTxnResponse{Version: 3}
	w.receive(&ended)
	refusedWith(t, kerr.ErrorForCode(ended.ErrorCode), kerr.UnsupportedVersion)
	w.send(&kmsg.DeleteTopicsRequest{})
	w.isClosed()
	n.awaitLog("(DeleteTopics) is not supported")

	// Only the size and the API are sent, so a node that waited for the rest would time out and say that.
	for start, complaint := range map[string]string{
		"\x00\x00\x20\x01\x00\x12": "8193 bytes, where the limit is 8192",
		"\x00\x10\x00\x01\x00\x03": "where the limit is 1048576",
		"\x7f\xff\xff\xff\x00\x00": "where the limit is 104857600",
		"\x16\x03\x01\x02\x00\x01": "use the port of --kafka-tls",
	} {
		w := dialKafka(t, n.Kafka)
		_, err := w.Write([]byte(start))
		check(t, err)
		w.isClosed()
		n.awaitLog(complaint)
	}
}

func TestKafkaProduceIsAnsweredOnlyOnceTheTwinHasIt(t *testing.T) {
	t.Parallel()
	n := newKafkaNode(t, "--name", "left")
	n.addTopic("orders", 1)
	twin := newNode(t, "--join", n.run("invite right --twin").succeeds())
	n.awaitLink("right", settled)
	w := dialKafka(t, n.Kafka)
	w.produces(plainBatch("both").numbered(0, 0), 0)

	twin.kill()
	lone := produceRequest(plainBatch("lone").numbered(0, 1).bytes())
	lone.TimeoutMillis = 1
	// It is synced here, or refused if the twin has been missed already. Neither it nor its resend may succeed.
	w.send(lone)
	w.send(lone)
	for range 2 {
		if _, err := w.produced(); !kerr.IsRetriable(err) {
			t.Fatalf("with the twin away: got %v, want an error to try again after", err)
		}
	}
	twin.serve()
	w.produces(plainBatch("lone").numbered(0, 1), 1)
	equal(t, "the twin's stream", twin.run("read orders --format payload").succeeds(), "both\nlone\n")
}
