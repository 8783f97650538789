package mqtt

import (
	"cmp"
	"crypto/rand"
	"errors"
	"time"

	"weir/internal/auth"
	"weir/mqtt/internal/packet"
)

// handshake takes the CONNECT and answers it.
func (c *conn) handshake(guest *auth.Identity) error {
	timeout := time.AfterFunc(connectTimeout, func() {
		c.stop(packet.Errorf(packet.ProtocolError, "no CONNECT arrived within %v", connectTimeout))
	})
	request, err := c.readConnect()
	timeout.Stop()
	var answer packet.Connack
	if err == nil {
		c.peer, c.arrival = peerOf(&request), c.broker.arrivals.Add(1)
		answer, err = c.admit(&request, guest)
	}
	if err != nil {
		c.refuse(&request, err)
		return err
	}
	c.keepAlive = time.Duration(cmp.Or(answer.ServerKeepAlive, request.KeepAlive)) * time.Second
	if answer.SessionPresent {
		c.rejoin(false)
	}
	c.sendAndResume(answer.Append(nil, request.Version))
	return nil
}

func (c *conn) readConnect() (packet.Connect, error) {
	const connectByte, tlsHandshakeByte = byte(packet.TypeConnect) << 4, 22
	for large := false; ; {
		if _, err := c.input.fill(c.raw); err != nil {
			return packet.Connect{}, err
		}
		if arrived := c.input.buf; len(arrived) > 0 && arrived[0] == tlsHandshakeByte {
			return packet.Connect{}, packet.Errorf(packet.ProtocolError, "the client speaks TLS, but this port is for plain MQTT")
		} else if len(arrived) > 0 && arrived[0] != connectByte {
			return packet.Connect{}, packet.Errorf(packet.ProtocolError, "the first packet is not a CONNECT")
		}
		h, body, err := c.input.next(packet.V311, min(maxConnectBytes, c.broker.opts.MaxPacketBytes))
		if err != nil {
			return packet.Connect{}, err
		} else if h.Size > 0 {
			return packet.DecodeConnect(body)
		}
		if !large && len(c.input.buf) >= smallConnectBytes {
			large = true
			defer c.waitIn(c.broker.door.largeConnects).Leave()
		}
	}
}

func peerOf(request *packet.Connect) peer {
	p := peer{
		version: request.Version, bridge: request.Bridge, maxPacketBytes: int(request.MaximumPacketSize),
		maxFlights: min(int(request.ReceiveMaximum), maxFlights), maxQoS2Flights: maxQoS2Flights,
		maxAliases: min(int(request.TopicAliasMaximum), maxTopicAliases), wantsReasons: request.Version == packet.V5 && !request.WantsNoReasons,
	}
	if request.Version < packet.V5 {
		p.maxQoS2Flights = maxQoS2FlightsV3
	}
	return p
}

func (c *conn) admit(request *packet.Connect, guest *auth.Identity) (packet.Connack, error) {
	b := c.broker
	answer := packet.Connack{MaximumPacketSize: uint32(b.opts.MaxPacketBytes), ReceiveMaximum: receiveMaximum, TopicAliasMaximum: maxTopicAliases}
	if err := checkClientID(request); err != nil {
		return answer, err
	}
	if c.key.client = request.ClientID; request.ClientID == "" {
		c.key.client = "weir-" + rand.Text()[:18]
		answer.AssignedClientID = c.key.client
	}
	who, err := c.logIn(request, guest)
	if err != nil {
		return answer, err
	}
	c.who, c.tenant, c.key.tenant, c.key.device = who, b.tenantNamed(who.Tenant), who.Tenant, who.Name
	b.door.Recognise(c)
	will, err := b.wills.draft(who, c.key.client, request.Will)
	if err != nil {
		return answer, err
	}
	if limit := uint16(b.opts.MaxKeepAlive / time.Second); request.Version == packet.V5 && (request.KeepAlive == 0 || request.KeepAlive > limit) {
		answer.ServerKeepAlive = limit
	}
	if own := "devices/" + who.Name + "/responses"; request.WantsResponseInfo && who.Name != "" && who.MaySubscribe(own+"/#") {
		answer.ResponseInformation = own
	}
	if request.Version < packet.V5 && !request.CleanStart {
		request.SessionExpiry = neverExpires
	}
	if request.SessionExpiry > 0 && who.ReadOnly() {
		return answer, packet.Errorf(packet.NotAuthorized, "a read-only token cannot keep a session")
	}
	if err = b.takeSeat(c); err == nil {
		answer.SessionPresent, err = b.attach(c, opening{will, request.CleanStart, request.SessionExpiry})
	}
	return answer, err
}

func checkClientID(request *packet.Connect) error {
	switch id := request.ClientID; {
	case len(id) > maxClientIDBytes:
		return packet.Errorf(packet.ClientIDNotValid, "a client id of %d bytes is over the limit of %d", len(id), maxClientIDBytes)
	case id == "" && (request.Version == packet.V31 || request.Version == packet.V311 && !request.CleanStart):
		return packet.Errorf(packet.ClientIDNotValid, "this session needs a client id")
	}
	return nil
}

func (c *conn) refuse(request *packet.Connect, reason error) {
	breach, ok := errors.AsType[*packet.Error](reason)
	if !ok || request.Version == 0 {
		return
	}
	answer := packet.Connack{Code: breach.Code, Reason: breach.Reason}
	if breach.Code == packet.ServerShuttingDown {
		answer.Code = packet.ServerUnavailable // the only one of the two that a CONNACK may have
	} else if c.arrival > 0 {
		c.recordRefusal(request, breach, reason)
	}
	if len(answer.Append(nil, request.Version)) > int(request.MaximumPacketSize) {
		answer.Reason = ""
	}
	c.send(answer.Append(nil, request.Version))
}
