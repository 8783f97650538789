// Package kafka serves streams over the Kafka protocol.
//
// A node is a cluster of one broker, which leads every partition and coordinates every
// group. A topic is a stream, and a record's offset is its event's at this node.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"weir/internal/auth"
	"weir/internal/lobby"
	"weir/internal/registry"
	"weir/internal/stream"
	"weir/internal/stream/group"
	"weir/internal/throttle"
	"weir/internal/wake"
	"weir/kafka/internal/coordinator"
	"weir/kafka/internal/memory"
	"weir/kafka/internal/producer"
	"weir/kafka/internal/record"
	"weir/store"
)

// Options is the parts of a node that the server needs, and its limits. All but Files must be set.
type Options struct {
	Store     *store.Store
	Registry  *registry.Registry
	Directory *auth.Directory
	Streams   *stream.Service
	// Groups share their names with the Kafka groups.
	Groups *group.Service
	Log    *slog.Logger
	// Files counts the sockets of all the node's ports. With none, they have no limit.
	Files *lobby.Files

	MaxRecordBytes int
	// MaxConnections may be zero, for the default.
	MaxConnections int
}

// Server is safe for concurrent use.
type Server struct {
	opts        Options
	log         *throttle.Log
	coordinator *coordinator.Coordinator
	producers   *producer.Table
	door        door
	debts       debts
	counters    counters
	// creating is held to make a topic, so that two cannot take the same room.
	creating sync.Mutex

	requestMemory, responseMemory *memory.Budget
	// hugeRequest has no room, and so lets in one at a time.
	hugeRequest *memory.Budget
	// benches bounds how many requests are being decoded or unpacked, which takes many times their size.
	benches chan *bench

	// life ends at Close.
	life    context.Context
	end     context.CancelCauseFunc
	running sync.WaitGroup
}

var errStopping = errors.New("the node is stopping")

// Open loads the groups and producers, which a node keeps whether or not it listens. Call it before the store's StartRetention.
func Open(opts Options) (s *Server, err error) {
	opts.MaxConnections = cmp.Or(opts.MaxConnections, defaultConnections)
	opts.Files = cmp.Or(opts.Files, lobby.NewFiles(lobby.Unlimited))
	s = &Server{
		opts: opts, log: throttle.NewLog(opts.Log), benches: make(chan *bench, min(2*runtime.GOMAXPROCS(0), maxBenches)),
		requestMemory: memory.NewBudget(requestMemoryBytes), responseMemory: memory.NewBudget(responseMemoryBytes), hugeRequest: memory.NewBudget(0),
	}
	s.door.init(opts.Files)
	s.debts.byDevice = map[*auth.Identity]*debt{}
	for range cap(s.benches) {
		s.benches <- &bench{unpacker: record.NewUnpacker(s.maxBatchBytes())}
	}
	if s.producers, err = producer.Open(opts.Store); err != nil {
		return nil, err
	}
	s.coordinator, err = coordinator.Open(coordinator.Options{
		Store: opts.Store, Registry: opts.Registry, Streams: opts.Streams, Directory: opts.Directory, Log: opts.Log,
		Taken: func(name coordinator.Name) bool {
			_, err := opts.Groups.Get(name.Tenant, name.Group)
			return err == nil
		},
	})
	if err != nil {
		return nil, err
	}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.running.Go(s.forgetProducers)
	return s, nil
}

// Close ends every connection. Close the listeners first.
func (s *Server) Close() error {
	s.end(errStopping)
	s.door.shut()
	s.running.Wait()
	s.coordinator.Close()
	return nil
}

func (s *Server) maxBatchBytes() int {
	return max(leastBatchBytes, s.opts.MaxRecordBytes+batchMarginBytes)
}

func (s *Server) forgetProducers() {
	const interval = 10 * time.Second
	for wake.After(s.life, interval) == nil {
		s.counters.forgottenProducers.Add(s.producers.Expire(s.opts.Store.Now()))
		if err := s.producers.Purge(); err != nil {
			s.log.Complain("cannot delete the state of old Kafka producers", slog.String("reason", err.Error()))
		}
	}
}
