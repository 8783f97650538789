// Package node wires the parts of weir into one running node.
package node

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"

	"weir/internal/auth"
	"weir/internal/backup"
	"weir/internal/disk"
	"weir/internal/lobby"
	"weir/internal/registry"
	"weir/internal/stream"
	"weir/internal/stream/group"
	"weir/internal/version"
	"weir/mesh"
	"weir/mqtt"
	"weir/node/api"
	"weir/store"
)

// Node is one running node.
type Node struct {
	config Config
	log    *slog.Logger
	key    registry.Key
	parts  api.Options
	ports  ports
	files  *lobby.Files
	// region is nil unless the node is one of a region.
	region *mesh.Region
	routes *api.Server

	// undo has what Close must do, in the order in which things were started.
	undo    []func() error
	close   func() error
	closing chan struct{}
	failed  chan struct{}
}

// Start recovers a node's data directory, or creates it, and serves. Every port
// is bound before any answers, and all of them answer when it returns.
func Start(config Config) (*Node, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	n := &Node{config: config, log: cmp.Or(config.Log, slog.Default()), closing: make(chan struct{}), failed: make(chan struct{})}
	n.files, n.close = lobby.NewFiles(lobby.MaxFiles()), sync.OnceValue(n.unwind)
	for _, step := range []func() error{n.openStore, n.openIdentity, n.keepCertificates, n.bind, n.startBroker, n.startKafka, n.openBridges, n.keepProfile, n.startMesh, n.startBridges, n.serve} {
		if err := step(); err != nil {
			return nil, errors.Join(err, n.Close())
		}
	}
	go n.watch()
	l := n.parts.Listeners
	n.log.Info("weir is ready", "name", n.parts.Registry.Self().Name, "version", version.String(), "data", config.DataDir,
		"mqtt_tls", cmp.Or(l.MQTTTLS, "off"), "mqtt", cmp.Or(l.MQTT, "off"), "mesh", cmp.Or(l.Mesh, "off"), "api", cmp.Or(l.API, "off"), "enrol", cmp.Or(l.Enrol, "off"),
		"kafka_tls", cmp.Or(l.KafkaTLS, "off"), "kafka", cmp.Or(l.Kafka, "off"))
	return n, nil
}

// Failed returns a channel that is closed if the disk fails. The node then takes
// nothing more; Close says why, and the next start recovers.
func (n *Node) Failed() <-chan struct{} { return n.failed }

// Close stops the node. Everything that it acknowledged is on disk already.
func (n *Node) Close() error { return n.close() }

func (n *Node) unwind() (err error) {
	close(n.closing)
	for _, undo := range slices.Backward(n.undo) {
		// After a failure every part reports the same one.
		if failure := undo(); err == nil || failure != nil && !errors.Is(failure, err) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

func (n *Node) watch() {
	select {
	case <-n.parts.Store.Failed():
	case <-n.parts.Streams.Stopped():
	}
	select {
	case <-n.closing:
	default:
		close(n.failed)
	}
}

func (n *Node) keysDir() string { return filepath.Join(n.config.DataDir, backup.KeysDir) }

func (n *Node) openStore() (err error) {
	c := &n.config
	if err := disk.MakeDir(c.DataDir); err != nil {
		return fmt.Errorf("cannot create the data directory: %w", err)
	}
	if err := backup.CheckFinished(c.DataDir); err != nil {
		return err
	}
	n.parts.DataDir, n.parts.Diagnose = c.DataDir, n.diagnose
	if n.key, err = n.loadKey(); err != nil {
		return err
	}
	n.parts.Log, n.parts.Origins = n.log, c.AllowOrigins
	n.parts.Store, err = store.Open(store.Options{
		Dir: filepath.Join(c.DataDir, backup.StoreDir), Node: n.key.ID, MaxDisk: c.MaxDiskBytes, MaxAge: c.Retention,
		Progress: slices.Concat(stream.ProgressTables(), group.ProgressTables()), Log: n.log,
	})
	if err == nil {
		n.undo = append(n.undo, n.parts.Store.Close)
	}
	return err
}

func (n *Node) openIdentity() error {
	p, name := &n.parts, n.config.Name
	inv, err := n.config.invitation()
	if err != nil {
		return err
	} else if inv != nil {
		name = inv.Name
	}
	if p.Registry, err = n.openRegistry(name); err != nil {
		return err
	}
	if p.Authority, err = auth.OpenAuthority(n.keysDir(), n.config.Advertise); err != nil {
		return err
	} else if err := n.takePlaceInRegion(); err != nil {
		return err
	}
	p.Directory, err = auth.NewDirectory(p.Registry, auth.Options{Key: n.key, Authority: p.Authority, Deny: n.config.Deny, Log: n.log})
	return err
}

func (n *Node) startBroker() (err error) {
	p, opts := &n.parts, n.config.brokerOptions()
	if p.Streams, err = stream.Open(p.Store, p.Registry, n.log); err != nil {
		return err
	}
	p.Directory.OnRevoke(p.Streams.ForgetActivity)
	if p.Groups, err = group.Open(p.Store, p.Registry, p.Streams, n.log); err != nil {
		return err
	}
	n.undo = append(n.undo, p.Groups.Close)
	opts.Store, opts.Streams, opts.Groups, opts.Directory, opts.Log, opts.Version = p.Store, p.Streams, p.Groups, p.Directory, n.log, version.String()
	opts.Files = n.files
	if opts.Restored, err = backup.IsRestored(n.config.DataDir); err != nil {
		return err
	}
	if p.Broker, err = mqtt.New(opts); err != nil {
		return err
	}
	if n.undo = append(n.undo, p.Broker.Close); !opts.Restored {
		return nil
	}
	// What the broker has forgotten must be synced before the mark goes.
	if err := p.Store.Apply(); err != nil {
		return err
	}
	return backup.ClearRestored(n.config.DataDir)
}

// startMesh sets the last pin, so retention can begin.
func (n *Node) startMesh() error {
	p, c := &n.parts, &n.config
	inv, invErr := c.invitation()
	addresses, err := n.meshAddresses()
	if err := errors.Join(invErr, err); err != nil {
		return err
	}
	p.Mesh, err = mesh.Start(mesh.Options{
		Store: p.Store, Registry: p.Registry, Streams: p.Streams, Authority: p.Authority, Key: n.key, Log: n.log,
		UDP: n.ports.mesh, TCP: n.ports.meshTCP, Addresses: addresses,
		Join: inv, Uplinks: c.Uplinks, FixedName: c.Name != "", MaxRate: c.MaxLinkRate,
		Copies: c.Copies, ContinueAlone: c.ContinueAlone, Clients: p.Broker.Brief, Region: n.region,
	})
	if err != nil {
		return err
	}
	n.undo = append(n.undo, p.Mesh.Close)
	return p.Store.StartRetention()
}
