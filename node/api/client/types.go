package client

// Status is the condition of a node and of its links. Counters run from the node's start.
type Status struct {
	Name string `json:"name"`
	// Site is Name, except that a twin has the name of the node that it joined.
	Site          string      `json:"site"`
	Version       string      `json:"version"`
	UptimeSeconds float64     `json:"uptime_seconds"`
	Listeners     Listeners   `json:"listeners"`
	Store         StoreStatus `json:"store"`
	MQTT          MQTTStatus  `json:"mqtt"`
	Kafka         KafkaStatus `json:"kafka"`
	Tenants       []Tenant    `json:"tenants"`
	Links         []Link      `json:"links"`
	Bridges       []Bridge    `json:"bridges"`
	Warnings      []Warning   `json:"warnings"`
	// Region is absent unless the node runs in front of JetStream.
	Region *Region `json:"region,omitempty"`
}

// Listeners has the addresses that a node has bound. One that is off is empty.
type Listeners struct {
	MQTTTLS  string `json:"mqtt_tls"`
	MQTT     string `json:"mqtt"`
	Mesh     string `json:"mesh"`
	API      string `json:"api"`
	Enrol    string `json:"enrol"`
	KafkaTLS string `json:"kafka_tls"`
	Kafka    string `json:"kafka"`
}

// StoreStatus describes the log.
type StoreStatus struct {
	// Events is how many it holds now, and TotalEvents how many it has ever taken.
	Events        uint64 `json:"events"`
	TotalEvents   uint64 `json:"total_events"`
	Commits       uint64 `json:"commits"`
	DiskUsedBytes int64  `json:"disk_used_bytes"`
	MaxDiskBytes  int64  `json:"max_disk_bytes"`
	// Full means that publishers are held back. HeldBy names the reader that keeps the oldest events.
	Full   bool   `json:"full"`
	HeldBy string `json:"held_by,omitempty"`
	// UntilFullSeconds is null unless what the node owes to others is growing.
	UntilFullSeconds *float64 `json:"until_full_seconds"`
	Damage
	// DamagedChanges counts the commits of changes to state that this disk has ever lost. Nothing repairs them.
	DamagedChanges uint64 `json:"damaged_changes"`
	// MissingEvents are those that other nodes could not send.
	MissingEvents uint64 `json:"missing_events"`
}

// Damage is the events that a node's disk has lost.
type Damage struct {
	// DamagedEvents is all that it has ever been found to have lost. RepairedEvents of them have been fetched again from other nodes.
	DamagedEvents  uint64 `json:"damaged_events"`
	RepairedEvents uint64 `json:"repaired_events"`
	// UnrepairedEvents are still missing. They stop counting once retention would have freed them and they have been missed for a week.
	UnrepairedEvents uint64 `json:"unrepaired_events"`
}

// MQTTStatus describes the broker.
type MQTTStatus struct {
	Connected            int    `json:"connected"`
	Sessions             int    `json:"sessions"`
	Subscriptions        int    `json:"subscriptions"`
	Retained             int    `json:"retained"`
	Received             uint64 `json:"received"`
	Sent                 uint64 `json:"sent"`
	RefusedLogins        uint64 `json:"refused_logins"`
	RefusedPublishes     uint64 `json:"refused_publishes"`
	RefusedSubscriptions uint64 `json:"refused_subscriptions"`
	// On a full disk, MQTT 5 publishes are refused and QoS 0 publishes are dropped.
	RefusedFull uint64 `json:"refused_full"`
	DroppedFull uint64 `json:"dropped_full"`
	// TooLarge counts deliveries that a subscriber's own size limit ruled out.
	TooLarge uint64 `json:"too_large"`
	// BacklogEvents wait for sessions. LostEvents were taken by retention first.
	BacklogEvents uint64 `json:"backlog_events"`
	LostEvents    uint64 `json:"lost_events"`
	// Behind has the ten sessions that have lost the most or have the most waiting.
	Behind []Session `json:"behind"`
}

// Session describes an MQTT session that is behind.
type Session struct {
	Device        string `json:"device"`
	Client        string `json:"client"`
	Connected     bool   `json:"connected"`
	BacklogEvents uint64 `json:"backlog_events"`
	LostEvents    uint64 `json:"lost_events"`
}

// Warning is something wrong, and what to do about it. Code is stable; the rest is for people.
type Warning struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Action  string `json:"action"`
}

// Event is one stored event. Its payload is in Payload if it is UTF-8, and otherwise in PayloadBase64.
type Event struct {
	ID        string `json:"id"`
	Time      string `json:"time"`
	Site      string `json:"site"`
	Device    string `json:"device"`
	Client    string `json:"client"`
	Partition uint16 `json:"partition"`
	Offset    uint64 `json:"offset"`
	Topic     string `json:"topic"`
	QoS       uint8  `json:"qos"`
	Retain    bool   `json:"retain"`
	// Late means that it filled a gap, after later events of its publisher may have arrived.
	Late bool `json:"late,omitempty"`

	ExpirySeconds   *uint32        `json:"expiry_seconds,omitempty"`
	ContentType     string         `json:"content_type,omitempty"`
	ResponseTopic   string         `json:"response_topic,omitempty"`
	CorrelationData []byte         `json:"correlation_data,omitempty"`
	UserProperties  []UserProperty `json:"user_properties,omitempty"`

	Payload       *string `json:"payload,omitempty"`
	PayloadBase64 []byte  `json:"payload_base64,omitempty"`
}

// Bytes returns the payload as it was published.
func (e *Event) Bytes() []byte {
	if e.Payload != nil {
		return []byte(*e.Payload)
	}
	return e.PayloadBase64
}

// UserProperty is one of a publisher's own MQTT 5 properties.
type UserProperty struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Line is one line of a replay. One of its fields is set, besides Cursor.
type Line struct {
	Event  *Event  `json:"event,omitempty"`
	Missed *Missed `json:"missed,omitempty"`
	// CaughtUp means that nothing more is stored for now. Unless the replay follows, it is the last line.
	CaughtUp bool `json:"caught_up,omitempty"`
	// LimitReached is the last line of a replay that has sent its Limit. More may be stored.
	LimitReached bool   `json:"limit_reached,omitempty"`
	Error        string `json:"error,omitempty"`
	// Cursor goes on exactly after this line, at the same node. Missed and Error have none.
	Cursor string `json:"cursor,omitempty"`
}

// Missed counts events that were gone when a replay came to them.
type Missed struct {
	Expired uint64 `json:"expired"`
	// Damaged leaves out those that are known to be of other streams.
	Damaged uint64 `json:"damaged"`
	// Repaired is how many of Damaged, at least, are stored again further on in the log, marked late.
	Repaired uint64 `json:"repaired"`
}
