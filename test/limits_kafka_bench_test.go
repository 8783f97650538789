package test

import (
	"errors"
	"fmt"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"weir/internal/lean"
)

func (n *node) dialKafkaAs(device lean.Target) kafkaWire {
	w := dialKafka(n.t, n.Kafka)
	w.send(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
	w.receive(&kmsg.SASLHandshakeResponse{Version: 1})
	w.send(&kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("\x00" + device.Username + "\x00" + device.Password)})
	var answer kmsg.SASLAuthenticateResponse
	w.receive(&answer)
	check(n.t, kerr.ErrorForCode(answer.ErrorCode))
	return w
}

// countAccepted tries so many times, and requires that whatever fails is refused with one code.
func (n *node) countAccepted(tries int, refusal *kerr.Error, try func(i int) error) (accepted int) {
	for i := range tries {
		if err := try(i); err == nil {
			accepted++
		} else if !errors.Is(err, refusal) {
			n.t.Fatalf("number %d: got %v, want %s", i+1, err, refusal.Message)
		}
	}
	return accepted
}

func fillNodeWithKafkaGroups(n *node) {
	for i, want := range []int{1000, 1000, 1000, 1000, 0} {
		tenant := fmt.Sprint("t", i)
		n.run("tenant add " + tenant).succeeds()
		w := n.dialKafkaAs(n.device("app", "--tenant", tenant, "--allow", "#", "--group", "*"))
		made := n.countAccepted(10_000, kerr.PolicyViolation, func(i int) error { return w.takeMemberID(joinRequest(fmt.Sprint("g", i))) })
		equal(n.t, "the groups of "+tenant, made, want)
	}
}

// wantAbout allows for what each item takes besides its own bytes.
func (n *node) wantAbout(what string, got, limit int) {
	if got > limit || got < limit*9/10 {
		n.t.Errorf("%s: got %d, want just under %d", what, got, limit)
	}
}

// fillNodeWithKafkaMembers gives each member a group and a connection of its own, so that they wait for their first rebalance together.
func fillNodeWithKafkaMembers(n *node) {
	const memberBytes, limitBytes, tries = 120 << 10, 64 << 20, 1000
	wires := make([]kafkaWire, tries)
	for i := range wires {
		r := joinRequest(fmt.Sprint("g", i))
		r.Version, r.Protocols[0].Metadata = 3, make([]byte, memberBytes) // before version 4 a join has one step
		wires[i] = dialKafka(n.t, n.Kafka)
		wires[i].send(r)
	}
	joined := n.countAccepted(tries, kerr.GroupMaxSizeReached, func(i int) error {
		answer := kmsg.JoinGroupResponse{Version: 3}
		wires[i].receive(&answer)
		return kerr.ErrorForCode(answer.ErrorCode)
	})
	n.wantAbout("the bytes of members", joined*memberBytes, limitBytes)
}

func fillNodeWithKafkaOffsets(n *node) {
	const partitions, metadataBytes, limitBytes = 64, 4096, 32 << 20
	n.addTopic("orders", partitions)
	w, topic := dialKafka(n.t, n.Kafka), kmsg.OffsetCommitRequestTopic{Topic: "orders"}
	for p := range int32(partitions) {
		topic.Partitions = append(topic.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: p, Metadata: new(strings.Repeat("m", metadataBytes))})
	}
	stored := n.countAccepted(1000, kerr.InvalidCommitOffsetSize, func(i int) error {
		answer := kmsg.OffsetCommitResponse{Version: 7}
		w.send(&kmsg.OffsetCommitRequest{Version: 7, Group: fmt.Sprint("g", i), Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{topic}})
		w.receive(&answer)
		return kerr.ErrorForCode(answer.Topics[0].Partitions[partitions-1].ErrorCode)
	})
	n.wantAbout("the bytes of offsets", stored*partitions*metadataBytes, limitBytes)
}

// fillNodeWithKafkaProducers has each producer write to every partition, in each of which it counts.
func fillNodeWithKafkaProducers(n *node) {
	const partitions, limit, far = 250, 100_000, 400_000
	n.addTopic("orders", partitions)
	w := dialKafka(n.t, n.Kafka)
	produce := func(from, to int) {
		for id := from / partitions; id < to/partitions; id++ {
			batch := plainBatch("1").numbered(0, 0)
			batch.ProducerID = int64(id)
			request, answer := produceRequest(nil), kmsg.ProduceResponse{Version: 8}
			request.Topics[0].Partitions = nil
			for p := range int32(partitions) {
				request.Topics[0].Partitions = append(request.Topics[0].Partitions, kmsg.ProduceRequestTopicPartition{Partition: p, Records: batch.bytes()})
			}
			w.send(request)
			w.receive(&answer)
			for _, p := range answer.Topics[0].Partitions {
				check(n.t, kerr.ErrorForCode(p.ErrorCode))
			}
		}
	}
	produce(0, limit)
	produce(0, partitions)
	equal(n.t, "the oldest producer's resends that were noticed", n.status().Kafka.ResentBatches, partitions)
	produce(limit, far)
	eventually(n.t, "all past the limit are counted as forgotten", func() bool { return n.status().Kafka.ForgottenProducers == far-limit })
}
