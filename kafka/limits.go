package kafka

import "time"

// What a client may cost before it has logged in. docs/kafka.md lists all of these for users.
const (
	defaultConnections = 100_000
	// maxStrangers is how many connections may be waiting to log in.
	maxStrangers = 4096
	loginTimeout = 20 * time.Second
	// maxLoginBytes has room for a signed token.
	maxLoginBytes = 8 << 10
	// maxLoginRequests leaves room for a client that has to ask for the versions again.
	maxLoginRequests = 6
)

// What a client may send.
const (
	// maxProduceBytes is Kafka's own limit, up to which clients fill a request by default.
	maxProduceBytes = 100 << 20
	// A batch may unpack to leastBatchBytes, or to the largest record and the margin.
	leastBatchBytes  = 16 << 20
	batchMarginBytes = 64 << 10
	// maxUnanswered is how many Produce requests of a connection may wait for their sync.
	maxUnanswered = 16
	// maxUnansweredParts bounds their topics and partitions, each of which takes far more memory than it did to send.
	maxUnansweredParts     = 2048
	maxOffsetMetadataBytes = 4096
)

// What all connections together hold in memory.
const (
	requestMemoryBytes = 128 << 20
	// A request of more than a device's share of that is not counted there, but read while no other
	// such is. Otherwise one slow client could hold its tenant's share, and most of the node's.
	hugeRequestBytes = requestMemoryBytes / 4
	// freeRequestBytes is not counted at all, so that a heartbeat never waits behind others' batches.
	freeRequestBytes    = 32 << 10
	responseMemoryBytes = 128 << 20
	maxFetchBytes       = 8 << 20
	maxBenches          = 8
)

const (
	idleTimeout = 10 * time.Minute
	// transferTimeout is for each transferBytes of a request or a response, so a slow link is not taken for a dead one.
	transferTimeout = 30 * time.Second
	transferBytes   = 64 << 10
	// maxWait bounds what a Fetch or a Produce may ask for.
	maxWait = time.Minute
	// searchTimeout is for all of a ListOffsets.
	searchTimeout = 20 * time.Second
)

func milliseconds(n int32) time.Duration { return time.Duration(n) * time.Millisecond }
