package api

// The OpenAPI document is the manual of each route and field. These notes say what their names and types do not.

const (
	patchNote   = "It replaces each list that is given, and then applies add and remove. "
	issuedNote  = "The answer has what was issued, and no later answer has the secret. "
	nameOrder   = "In order of tenant and name."
	siteOrder   = "In order of site, tenant and name."
	watchedNote = "It looks at the newest events, up to 10,000 or 32 MiB, within the last 200,000 events of all the node's streams. " +
		"A node works on four requests for topics or the tail at once, and the others wait. "
	samplesNote = "Payloads are cut at 16 KiB, and a page ends after 2 MiB."
)

// routeNotes is by a route's name.
var routeNotes = map[string]string{
	"mqtt.connect": "MQTT over WebSocket. With a token, a CONNECT with no user name gets every topic of the tenant. " +
		"A device logs in with a password, since this port asks for no client certificate.",
	"ca.show":        "The certificate that devices should trust. Naming a site takes a token.",
	"health.show":    "It answers ok, or 503 with the reason.",
	"readiness.show": "It answers ok, or 503 with the reason.",
	"status.show": "What `weir status --json` prints. Counters run from the node's start, except those of bridges, " +
		"and the store's total_events and damage. The store's include the journal's events.",
	"audit.run":      "What `weir audit --json` prints.",
	"doctor.run":     "What `weir doctor --json` prints, or 429 while another runs.",
	"damage.dismiss": "Ends the warning of lost changes of state. dismissed_changes may be 0, and the node still warns of unrepaired_events.",
	"node.backup": "It answers 409 while another backup runs, and 507 if the file system is full. " +
		"A backup that is given up lacks its checksum, and the trailer Weir-Error says why.",

	"event.publish": "The body is the payload. A parameter that is not listed is refused.",
	"batch.publish": "Each event's fields mean what the parameters of /v1/publish do. All are stored, or none.",
	"tail.read":     "The newest events that match, oldest first. With a cursor, only newer ones. " + watchedNote + samplesNote,
	"topic.list":    "The first level of topics, and the children of the open branches. " + watchedNote,
	"activity.show": "What devices have done since their node started. At a site with twins, the figures are those of the node " +
		"that the device uses, and last_refusal is the later of the two. Sorting by name or expires asks only the sites on the page. " +
		"The other orders ask every site with a match, and a device that moves between two requests may be on two pages or none.",
	"deadLetter.list": "The letters that a redrive would send back, oldest first. A page may be empty although a next follows. " + samplesNote,

	"device.list":     "It leaves out in_force, connections and site_offline. " + siteOrder,
	"device.show":     "A revoked device is shown, with its revocation, while that is pending.",
	"device.add":      issuedNote,
	"device.set":      patchNote + "A quota keeps the fields that are left out.",
	"revocation.list": "The last revocation of each name. " + siteOrder,
	"device.revoke": "It answers with a revocation for each site, after up to 3 s for the sites that can be reached. With no site, " +
		"it is refused if more than one site has the name. It can be repeated while a revocation is pending.",
	"device.disconnect": "Ends the device's MQTT connections with code 0x98. Wills are sent and sessions stay. " +
		"The refusal is unavailable if its site does not answer.",
	"device.rotate":  issuedNote + "The other credentials end after overlap_seconds, by default a day.",
	"device.token":   "The answer's password is a signed token. It lasts for valid_seconds, by default a day.",
	"device.config":  "What `weir device config` does. The answer's text is the configuration.",
	"credential.add": issuedNote,
	"device.import": "Adds all the devices and roles, or none. The body may have 64 MiB. The answer is in the request's order, " +
		"and a refusal has status 400 or 403. The journal gets one device.import for each site and tenant, " +
		"with the count and the first 4 KiB of names, and one role.import for each role.",

	"role.set":      patchNote,
	"stream.list":   nameOrder,
	"route.list":    nameOrder,
	"route.set":     "An empty string clears a setting.",
	"bridge.set":    "An empty value clears a setting.",
	"group.list":    nameOrder,
	"group.add":     "The group lives at this node, and begins at from or position. A setting that is left out takes its default, and zero is refused.",
	"group.set":     "A setting that is left out keeps its value, and zero is refused.",
	"group.seek":    "It takes from or position.",
	"position.show": "The position serves a group at any node that has the stream.",
	"events.pull":   "It answers as soon as there are deliveries, or with none after the wait.",
	"token.add":     "Only this answer has the token. Names are unique within a tenant.",
	"token.remove":  "With no tenant, the name means the whole node's token, or else the only one of that name.",
	"node.join":     "The answer has a problem if the other node has not answered in 10 s.",
}

// fieldNotes is by the struct that declares a field, and the field's name in JSON.
var fieldNotes = map[string]string{
	"Device.site_offline": "Changes to the device are waiting for a link.",
	"Revocation.state":    "applied or pending. applied_at and pending_at name the nodes.",
	"NewCredential.kind": "secret, the default, issues a password. password takes password. certificate takes csr and issues a certificate, " +
		"or with no csr a key too. issuer takes issuer. code issues a code. token-key takes public_key.",
	"NewCredential.csr":        "In PEM.",
	"NewCredential.public_key": "In PEM.",
	"Credential.kind":          "As in NewCredential, or token-signer. Removing that one ends the tokens that a node has signed.",
	"Issued.enrol_url":         "Present if the site is known to have --enrol.",
	"ImportProblem.device":     "An index in the request, or -1.",

	"Tenant.usage":        "At this node.",
	"Tenant.quota":        "Zero is no limit.",
	"Device.quota":        "Zero is the tenant's device_quota, where zero is no limit.",
	"Quota.max_rate":      "Events a second.",
	"Quota.max_bandwidth": "Bytes a second.",
	"Usage.waiting":       "The connections that a quota is holding back now.",

	"StreamSettings.max_age_seconds":       "Zero is off.",
	"StreamSettings.max_size_bytes":        "Zero is off.",
	"StreamSettings.dedupe_window_seconds": "Zero is off.",
	"Stream.partition_events":              "How many events each partition has ever taken at this node. Only a GET by name has it.",

	"Invitation.relation":      "site, peer or twin.",
	"NodeChange.max_rate":      "Bytes a second.",
	"Link.backlog_events":      "Null at a hub that cannot see the site, as is inbound. last_report then has what the site last said, and its age.",
	"Link.via":                 "In a region, the node that holds the link.",
	"Status.region":            "Only in a region.",
	"Bridge.has":               "The names of its secrets and certificates, which are never shown.",
	"BridgeChange.ca":          "In PEM.",
	"BridgeChange.certificate": "In PEM.",
	"BridgeChange.key":         "In PEM.",

	"GroupSettings.max_attempts": "-1 is no limit.",
	"Group.lag_events":           "The events that are due and not settled. While counting is true, there may be more.",
	"Group.lag_seconds":          "How long the oldest of lag_events has waited at this node.",
	"Group.in_flight":            "Events that members hold.",
	"Group.retrying":             "Events that wait for another attempt.",
	"Group.delayed":              "Events that are not due yet.",
	"Group.dead":                 "The dead letters that a redrive would send back.",
	"Group.totals":               "Since the group was added. failed counts attempts, and the others events.",
	"Group.stalled":              "The warning group_stalled.",
	"Group.falling_behind":       "The warning group_behind.",
	"Group.trouble":              "The warning group_trouble.",
	"Group.kafka":                "Only for a group of Kafka clients, whose mode is kafka and which can only be shown or removed. A list leaves out its partitions.",
	"GroupMember.suspect":        "It has run out of time, and has not answered since.",
	"Pull.limit":                 "By default 1.",
	"Pull.wait_seconds":          "By default 0.",
	"Delivery.attempt":           "From 1.",

	"Event.payload_base64": "In place of payload, if that is not UTF-8.",
	"Missed.damaged":       "It leaves out damage that is known to be another stream's.",
	"Missed.repaired":      "At least so many of the damaged events are further on in the log, marked late.",
	"Sample.payload_bytes": "The size of the whole payload.",

	"DeviceActivity.state":   "online, offline, or unknown if its site has not answered in 2 s.",
	"DeviceActivity.expires": "That of its newest certificate or, with none, of its last credential.",
	"TopicBranch.events":     "Like rate and age_seconds, it covers all topics below the branch.",
	"TopicBranch.preview":    "The first 200 bytes of this very topic's last payload.",
	"Topics.events":          "How many events the tree is made of, over span_seconds.",
	"Topics.omitted":         "The branches past 200 children of one branch, 2,000 branches or 2 MiB of topics.",
}
