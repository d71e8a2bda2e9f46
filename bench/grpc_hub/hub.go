package main

import (
	"crypto/rand"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

type hub struct {
	interval atomic.Int64 // Between heartbeats, as a time.Duration.

	mu       sync.Mutex
	secrets  map[string]string // By peer ID.
	services map[string]*service
	streams  map[*stream]struct{}
}

type service struct {
	instances map[string]message
	encoded   atomic.Pointer[message]
}

// registration is the part of a catalog write that the load generator fills.
type registration struct {
	ID, Node, Address string
	Service           struct {
		ID, Service string
		Port        uint64
		Meta        map[string]string
	}
	Check struct{ Status string }
}

// entry has the fields that a gateway exports, so that updates are of one size for all hubs.
func (r *registration) entry() message {
	s := &r.Service
	node := message{}.text(1, r.ID).text(2, r.Node).text(3, r.Address).text(4, "hub")
	weights := message{}.number(1, 1).number(2, 1)
	instance := message{}.text(2, s.ID).text(3, s.Service).number(7, s.Port).bytes(8, weights)
	for key, value := range s.Meta {
		instance = instance.bytes(6, message{}.text(1, key).text(2, value))
	}
	check := message{}.text(1, r.Node).text(2, s.ID+":overall-check").text(3, "overall-check").
		text(4, r.Check.Status).text(7, s.ID).text(8, s.Service)
	return message{}.bytes(1, node).bytes(2, instance).bytes(3, check)
}

func (h *hub) register(r *registration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	changed := h.services[r.Service.Service]
	if changed == nil {
		changed = &service{instances: map[string]message{}}
		h.services[r.Service.Service] = changed
	}
	changed.instances[r.Service.ID] = r.entry()
	var entries message
	for _, entry := range changed.instances {
		entries = entries.bytes(1, entry)
	}
	encoded := resource(serviceURL, r.Service.Service, entries)
	changed.encoded.Store(&encoded)
	for s := range h.streams {
		s.mark(changed)
	}
}

func (h *hub) subscribe(s *stream) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.streams[s] = struct{}{}
	for _, each := range h.services {
		s.mark(each)
	}
}

func (h *hub) unsubscribe(s *stream) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.streams, s)
}

// pace changes the heartbeat interval, and spreads the streams evenly over it.
func (h *hub) pace(interval time.Duration) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.interval.Store(int64(interval))
	var delay time.Duration
	for s := range h.streams {
		delay += interval / time.Duration(len(h.streams))
		s.timer.Reset(delay)
	}
}

func (h *hub) newSecret(peerID string) string {
	secret := newUUID()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.secrets[peerID] = secret
	return secret
}

func newUUID() string {
	var b [16]byte
	_, err := rand.Read(b[:])
	check(err)
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
