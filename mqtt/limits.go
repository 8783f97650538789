package mqtt

import (
	"math"
	"time"
)

// What a client may send. docs/limits.md lists these for users.
const (
	defaultPacketBytes = 1 << 20
	minPacketBytes     = 1 << 10
	maxPacketBytes     = 64 << 20

	maxClientIDBytes = 1024
	maxKeepAlive     = math.MaxUint16 * time.Second
	// receiveMaximum is how many unanswered publishes an MQTT 5 client may have.
	receiveMaximum  = 1024
	maxTopicAliases = 128
	// maxUnreadBytes is far more than the answers to every packet id.
	maxUnreadBytes = 1 << 20

	// The subscriptions of one session. Each level is a node in the router's trie.
	maxSubscriptions = 10_000
	maxFilterBytes   = 1 << 20
	maxFilterLevels  = 100_000
	maxReplays       = 64
	maxGroups        = 64
)

// What may wait in memory for a quota: of one connection, and of them all.
const (
	maxParked         = 256
	maxParkedBytes    = 256 << 10
	maxAllParkedBytes = 64 << 20
)

// What a client may cost before it has logged in.
const (
	defaultConnections = 100_000
	connectTimeout     = 20 * time.Second
	// MaxStrangers is how many connections may be waiting to log in.
	MaxStrangers = 16_384
	// Only maxLargeConnects of them may have sent more than smallConnectBytes.
	maxConnectBytes   = 128 << 10
	smallConnectBytes = 4 << 10
	maxLargeConnects  = 256
)

// What is sent to a client and not yet acknowledged.
const (
	maxFlights     = 8192
	maxQoS2Flights = 256
	// maxFlightTextBytes keeps a session's record small, however long its filters and topics.
	maxFlightTextBytes = 128 << 10
	// The flights of all stored sessions may take an eighth of the budget for state.
	flightsShareOfState = 8
	// An MQTT 3 client cannot say how many QoS 2 ids it has room for, and small ones have room for few.
	maxQoS2FlightsV3 = 10
	// maxShareLoad is how many of a share's events one member may be holding.
	maxShareLoad = 256
)

// farewellTimeout is how long a connection that is ending may take over its last bytes.
const farewellTimeout = time.Second
