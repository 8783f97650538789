package membership

// Description is a group at one moment. Its bytes must not be changed.
type Description struct {
	State          State
	Kind, Protocol string
	Members        []Member
}

// Member has the Metadata of the group's protocol.
type Member struct {
	ID, Instance         string
	Client               Client
	Metadata, Assignment []byte
}

// Describe lists the members in the order of joining.
func (g *Group) Describe() Description {
	d := Description{State: g.state, Kind: g.kind, Protocol: g.protocol}
	for _, m := range g.members {
		metadata, _ := m.metadata(g.protocol)
		d.Members = append(d.Members, Member{m.Member, m.Instance, m.Client, metadata, m.assignment})
	}
	return d
}

// Partitions returns what a member has been assigned, by topic, as far as that can be read.
func (d *Description) Partitions(m *Member) map[string][]int32 {
	if d.Kind != consumerKind {
		return nil
	}
	assigned, r := map[string][]int32{}, newReader(m.Assignment)
	for topics := r.uint32(); topics > 0 && !r.short; topics-- {
		topic := r.text()
		for partitions := r.uint32(); partitions > 0 && !r.short; partitions-- {
			if index := r.uint32(); !r.short {
				assigned[topic] = append(assigned[topic], int32(index))
			}
		}
	}
	return assigned
}
