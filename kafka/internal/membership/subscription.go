package membership

import "slices"

// maxTopics keeps a list of empty names from taking more memory than the member is charged.
const maxTopics = 1024

// subscription is the topics that a member wants. It may want any if they are not known.
type subscription struct {
	// topics is sorted.
	topics []string
	known  bool
}

func subscriptionOf(j *JoinRequest) (s subscription) {
	r := newReader(j.Protocols[0].Metadata)
	count := r.uint32()
	if j.Kind != consumerKind || count > maxTopics {
		return subscription{}
	}
	for ; count > 0 && !r.short; count-- {
		s.topics = append(s.topics, r.text())
	}
	slices.Sort(s.topics)
	return subscription{slices.Clone(slices.Compact(s.topics)), !r.short}
}

func (s subscription) equal(other subscription) bool {
	return s.known == other.known && slices.Equal(s.topics, other.topics)
}

func (s subscription) wants(topic string) bool {
	_, listed := slices.BinarySearch(s.topics, topic)
	return listed || !s.known
}

// Wants reports whether some member may be reading a topic.
func (g *Group) Wants(topic string) bool {
	return slices.ContainsFunc(g.members, func(m *member) bool { return m.subscription.wants(topic) })
}
