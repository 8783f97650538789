package node

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"

	"weir/internal/auth"
	"weir/internal/localsock"
)

// ports has a nil for each listener that is off.
type ports struct {
	local, mqttTLS, mqtt, api, enrol, kafkaTLS, kafka, meshTCP net.Listener
	mesh                                                       net.PacketConn
}

// bind takes the local socket first: whoever has seen a port open can then run a command.
func (n *Node) bind() (err error) {
	c, p, bound := &n.config, &n.ports, &n.parts.Listeners
	if p.local, err = localsock.Listen(c.DataDir); err != nil {
		return fmt.Errorf("cannot open the command socket: %w", err)
	}
	n.undo = append(n.undo, func() error { return errors.Join(closeOnce(p.local), localsock.Remove(c.DataDir)) })
	return errors.Join(
		n.bindMesh(),
		n.listen("--api", c.API, &p.api, &bound.API),
		n.listen("--enrol", c.Enrol, &p.enrol, &bound.Enrol),
		n.listen("--kafka-tls", c.KafkaTLS.Address, &p.kafkaTLS, &bound.KafkaTLS),
		n.listen("--kafka", c.Kafka.Address, &p.kafka, &bound.Kafka),
		n.listen("--mqtt-tls", c.MQTTTLS, &p.mqttTLS, &bound.MQTTTLS),
		n.listen("--mqtt", c.MQTT, &p.mqtt, &bound.MQTT))
}

// bindMesh takes one port number for both UDP and TCP.
func (n *Node) bindMesh() (err error) {
	const maxTries = 20
	address, p := n.config.Mesh, &n.ports
	for try := 1; address != ""; try++ {
		if p.mesh, err = net.ListenPacket("udp", address); err != nil {
			return bindError("--mesh", err)
		}
		host, _, _ := net.SplitHostPort(address) // it has just been bound
		same := net.JoinHostPort(host, strconv.Itoa(p.mesh.LocalAddr().(*net.UDPAddr).Port))
		if err = n.listen("--mesh", same, &p.meshTCP, &n.parts.Listeners.Mesh); err == nil {
			n.undo = append(n.undo, p.mesh.Close)
			return nil
		}
		// A port that the system chose for UDP may be taken for TCP.
		if closeErr := p.mesh.Close(); closeErr != nil || same == address || try == maxTries {
			return errors.Join(err, closeErr)
		}
	}
	return nil
}

func (n *Node) listen(flag, address string, into *net.Listener, bound *string) error {
	if address == "" {
		return nil
	}
	l, err := net.Listen("tcp", address)
	if err != nil {
		return bindError(flag, err)
	}
	*into, *bound, n.undo = n.files.Count(l.(*net.TCPListener), n.log), l.Addr().String(), append(n.undo, func() error { return closeOnce(l) })
	return nil
}

func bindError(flag string, err error) error {
	return fmt.Errorf("%w\ngive %s another address, or off", err, flag)
}

func closeOnce(c io.Closer) error {
	if err := c.Close(); !errors.Is(err, net.ErrClosed) {
		return err
	}
	return nil
}

// meshAddresses returns where invitations send a site.
func (n *Node) meshAddresses() (addresses []string, err error) {
	if n.ports.mesh == nil {
		return nil, nil
	}
	bound, hosts := n.ports.mesh.LocalAddr().(*net.UDPAddr), slices.Clone(n.config.Advertise)
	switch {
	case !bound.IP.IsUnspecified() && (len(hosts) == 0 || bound.IP.IsLoopback()):
		hosts = append(hosts, bound.IP.String())
	case len(hosts) == 0:
		hosts, err = auth.LocalHosts()
	}
	if bound.IP.IsUnspecified() {
		hosts = slices.Insert(hosts, min(len(hosts), 8), "127.0.0.1") // within those that a token has room for
	}
	for _, host := range hosts {
		if address := net.JoinHostPort(strings.Trim(host, "[]"), strconv.Itoa(bound.Port)); !slices.Contains(addresses, address) {
			addresses = append(addresses, address)
		}
	}
	return addresses, err
}
