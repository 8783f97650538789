package node

import (
	"errors"
	"net"
	"strconv"

	"weir/internal/auth"
	"weir/kafka"
)

// KafkaListener is off if it has no Address.
type KafkaListener struct {
	Address string
	// Advertise, if set, is the HOST:PORT that its clients are told to connect to.
	Advertise string
}

func (l KafkaListener) advertised() (host string, port uint16, err error) {
	if l.Advertise == "" {
		return "", 0, nil
	}
	host, portText, splitErr := net.SplitHostPort(l.Advertise)
	number, portErr := strconv.ParseUint(portText, 10, 16)
	if splitErr != nil || portErr != nil || number == 0 || host == "" || net.ParseIP(host).IsUnspecified() {
		return "", 0, errors.New("give the address that clients can dial, such as hub.example.net:9093")
	}
	return host, uint16(number), auth.CheckHosts([]string{host})
}

func (l KafkaListener) check(flag string, all *complaints) {
	_, _, err := l.advertised()
	all.addIf(err != nil, flag+"-advertise", "--%s-advertise %.80q: %w", flag, l.Advertise, err)
}

// startKafka runs with the listeners off too, since groups keep their offsets and their claims until they are removed.
func (n *Node) startKafka() (err error) {
	p := &n.parts
	p.Kafka, err = kafka.Open(kafka.Options{
		Store: p.Store, Registry: p.Registry, Directory: p.Directory, Streams: p.Streams, Groups: p.Groups, Log: n.log, Files: n.files,
		MaxRecordBytes: p.Broker.MaxPacketBytes(), MaxConnections: n.config.MaxConnections,
	})
	if err == nil {
		n.undo = append(n.undo, p.Kafka.Close)
	}
	return err
}

func (n *Node) serveKafka() (err error) {
	if l := n.ports.kafkaTLS; l != nil {
		// Kafka clients are no small devices, and some still stop at TLS 1.2.
		const fullRecordBytes = 16 << 10
		err = n.serveKafkaOn(deviceTLS{l, n.parts.Authority, fullRecordBytes}, n.config.KafkaTLS, nil)
	}
	if l := n.ports.kafka; l != nil && err == nil {
		err = n.serveKafkaOn(l, n.config.Kafka, n.guest())
	}
	return err
}

func (n *Node) serveKafkaOn(l net.Listener, settings KafkaListener, guest *auth.Identity) error {
	host, port, err := settings.advertised()
	if err != nil {
		return err
	}
	n.serveUntilClosed(l, func() {
		n.parts.Kafka.Serve(kafka.Listener{Listener: l, Guest: guest, Host: host, Port: port, Hosts: n.config.Advertise})
	})
	return nil
}
