package test

import (
	"bytes"
	"compress/gzip"
	bin "encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// This file has the limits on what Kafka clients can make a node hold.

func TestKafkaBatchIsUnpackedOnlyUpToItsSize(t *testing.T) {
	t.Parallel()
	n := newKafkaNode(t, "--max-disk", "1GB").capMemory(250)
	n.addTopic("orders", 1)
	w, batch := dialKafka(t, n.Kafka), plainBatch(slices.Repeat([]string{strings.Repeat("x", 1<<20-100)}, 16)...)
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write(batch.Records)
	check(t, errors.Join(err, packer.Close()))
	batch.Attributes, batch.Records = 1, packed.Bytes()
	w.produces(batch, 0)
	batch.Records = bytes.Repeat(batch.Records, 128) // which is 2 GiB
	w.isRefused(batch.bytes(), kerr.MessageTooLarge)
}

func TestKafkaProduceWorksUpToItsSizeAndItsParts(t *testing.T) {
	t.Parallel()
	n := newKafkaNode(t, "--max-disk", "2GB").capMemory(400)
	n.addTopic("orders", 1)
	request := func(partitions int, batch []byte) *kmsg.ProduceRequest {
		r := produceRequest(batch)
		r.Topics[0].Partitions = slices.Repeat(r.Topics[0].Partitions, partitions)
		return r
	}
	for _, r := range []*kmsg.ProduceRequest{request(4095, plainBatch("1").bytes()), request(100, plainBatch(strings.Repeat("x", 1<<20-200)).bytes())} {
		w, answer := dialKafka(t, n.Kafka), kmsg.ProduceResponse{Version: 8}
		w.send(r)
		w.receive(&answer)
		for _, p := range answer.Topics[0].Partitions {
			check(t, kerr.ErrorForCode(p.ErrorCode))
		}
	}
	w := dialKafka(t, n.Kafka)
	w.send(request(2_000_000, nil))
	w.isClosed()
	w = dialKafka(t, n.Kafka)
	equal(t, "a request of 1 GiB is read", pour(w, produceOpening(1<<30), strings.Repeat("x", 1<<20), 1024) == 1024, false)
	n.awaitLog("where the limit is 104857600")
}

// produceOpening announces a Produce request of so many bytes.
func produceOpening(size uint32) string {
	return string(bin.BigEndian.AppendUint32(nil, size)) + "\x00\x00"
}

func TestKafkaProducerThatNeverReadsIsNotReadEither(t *testing.T) {
	t.Parallel()
	const far = 50_000
	n := newKafkaNode(t).capMemory(50)
	r := produceRequest(nil)
	r.Topics[0].Partitions = make([]kmsg.ProduceRequestTopicPartition, 500)
	poured := pour(dialKafka(t, n.Kafka), "", string(kmsg.NewRequestFormatter().AppendRequest(nil, r, 7)), far)
	equal(t, "the node has stopped reading", poured < far, true)
}

func TestKafkaConnectionsStopAtTheirNumber(t *testing.T) {
	t.Parallel()
	const limit = 20
	n := newKafkaNode(t, "--max-connections", fmt.Sprint(limit)).capMemory(50)
	for i := range 20 * limit {
		w := dialKafka(t, n.Kafka)
		if w.send(&kmsg.MetadataRequest{Version: 1}); i < limit {
			w.receive(&kmsg.MetadataResponse{Version: 1})
		} else {
			w.isClosed()
		}
	}
	n.connectedRaw(n.anonymous(), "has its own room")
}

// kafkaCrowd has connections of enough devices and tenants that no share binds before the node's own bound does.
func (n *node) kafkaCrowd(each int) (wires []kafkaWire) {
	for _, tenant := range series("t%d", 3) {
		n.run("tenant add " + tenant).succeeds()
		for _, name := range series("d%d", 3) {
			device := n.device(name, "--tenant", tenant, "--subscribe", "#", "--stream", "orders")
			for range each {
				wires = append(wires, n.dialKafkaAs(device))
			}
		}
	}
	return wires
}

// fillNodeWithKafkaRequests begins 1.6 GiB of them, and finishes none.
func fillNodeWithKafkaRequests(n *node) {
	const mebibyte = 1 << 20
	wires, piece := n.kafkaCrowd(10), strings.Repeat("x", mebibyte)
	var ordinary, huge []net.Conn
	for i, w := range wires {
		if i%10 == 0 {
			huge = append(huge, w)
		} else {
			ordinary = append(ordinary, w)
		}
	}
	pourIntoAll(ordinary, produceOpening(10*mebibyte+100), piece, 10)
	pourIntoAll(huge, produceOpening(99*mebibyte+100), piece, 99)
	n.addTopic("orders", 1)
	dialKafka(n.t, n.Kafka).produces(plainBatch("small"), 0)
}

// fillNodeWithKafkaResponses has 90 clients ask for all that there is, and read no more of it than its size.
func fillNodeWithKafkaResponses(n *node) {
	const limitBytes = 8 << 20
	wires := n.kafkaCrowd(10)
	for _, tenant := range series("t%d", 3) {
		n.run("stream add orders --filter a --partitions 1 --tenant " + tenant).succeeds()
		publisher := n.callerWith(basic(n.device("publisher", "--tenant", tenant, "--allow", "#")))
		for range 100 {
			publisher.send("POST /v1/publish?topic=a", strings.Repeat("x", 400_000)).works(n.t, "an event")
		}
	}
	sizes := make([]uint32, len(wires))
	for i, w := range wires {
		w.send(&kmsg.FetchRequest{Version: 4, MaxBytes: math.MaxInt32, MinBytes: 1, Topics: []kmsg.FetchRequestTopic{
			{Topic: "orders", Partitions: []kmsg.FetchRequestTopicPartition{{PartitionMaxBytes: math.MaxInt32}}},
		}})
		check(n.t, bin.Read(w, bin.BigEndian, &sizes[i]))
	}
	n.wantAbout("the largest response", int(slices.Max(sizes)), limitBytes)
	equal(n.t, "the smallest is smaller, and has an event", slices.Min(sizes) > 400_000 && slices.Min(sizes) < limitBytes/2, true)
}

func TestKafkaOffsetsStopAtTheirShareWhenManyCommitAtOnce(t *testing.T) {
	t.Parallel()
	const partitions, metadataBytes, clients, limitBytes = 16, 4000, 200, 128_000_000 / 128
	n := newKafkaNode(t, "--max-disk", "128MB").capMemory(70)
	n.addTopic("orders", partitions)
	topic, wires := kmsg.OffsetCommitRequestTopic{Topic: "orders"}, make([]kafkaWire, clients)
	for p := range int32(partitions) {
		topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: p, Metadata: new(strings.Repeat("m", metadataBytes))})
	}
	for i := range wires {
		wires[i] = dialKafka(t, n.Kafka)
		wires[i].send(&kmsg.MetadataRequest{Version: 1}) // after which it is no stranger
		wires[i].receive(&kmsg.MetadataResponse{Version: 1})
	}
	n.atOnce(func() {
		for i, w := range wires {
			w.send(&kmsg.OffsetCommitRequest{Version: 7, Group: fmt.Sprint("g", i), Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{topic}})
		}
	})
	stored := partitions * metadataBytes * n.countAccepted(clients, kerr.InvalidCommitOffsetSize, func(i int) error {
		answer := kmsg.OffsetCommitResponse{Version: 7}
		wires[i].receive(&answer)
		return kerr.ErrorForCode(answer.Topics[0].Partitions[0].ErrorCode)
	})
	if stored == 0 || stored > limitBytes {
		t.Errorf("%d bytes were stored, where the limit is %d", stored, limitBytes)
	}
}
