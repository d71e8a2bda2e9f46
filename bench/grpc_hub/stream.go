package main

import (
	"context"
	"crypto/subtle"
	"crypto/x509"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

var (
	heartbeat = message{}.bytes(heartbeatField, nil)
	errDenied = status.Error(codes.PermissionDenied, "unknown peer, or wrong credentials")
)

// A stream holds a dirty set and no copy of the catalog. One goroutine receives and one sends,
// so that a slow peer delays no other.
type stream struct {
	wake  chan struct{}
	timer *time.Timer

	mu      sync.Mutex
	dirty   []*service
	replies []message
}

func (s *stream) queue(change func()) {
	s.mu.Lock()
	change()
	s.mu.Unlock()
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *stream) reply(m message) {
	s.queue(func() { s.replies = append(s.replies, m) })
}

func (s *stream) mark(changed *service) {
	s.queue(func() {
		for _, other := range s.dirty {
			if other == changed {
				return
			}
		}
		s.dirty = append(s.dirty, changed)
	})
}

func (s *stream) send(h *hub, call grpc.ServerStream) {
	var nonce uint32
	var dirty []*service
	var replies []message
	for done := call.Context().Done(); ; {
		select {
		case <-done:
			return
		case <-s.timer.C:
			s.timer.Reset(time.Duration(h.interval.Load()))
			replies = append(replies[:0], heartbeat)
		case <-s.wake:
			s.mu.Lock()
			dirty, s.dirty = s.dirty, dirty[:0]
			replies, s.replies = s.replies, replies[:0]
			s.mu.Unlock()
		}
		// An error here also ends the receiver, which closes done.
		for _, m := range replies {
			_ = call.SendMsg(m)
		}
		for _, changed := range dirty {
			nonce++
			_ = call.SendMsg(response(nonce, *changed.encoded.Load()))
		}
		dirty = dirty[:0]
	}
}

func (s *stream) receive(h *hub, call grpc.ServerStream) error {
	var m message
	for {
		if err := call.RecvMsg(&m); err != nil {
			return err
		}
		if r := m.find(responseField); r != nil {
			ack := message{}.bytes(2, r.find(1)).bytes(3, r.find(2))
			s.reply(message{}.bytes(requestField, ack))
		} else if r := m.find(requestField); r.find(2) == nil && string(r.find(3)) == serviceURL {
			h.subscribe(s)
		}
	}
}

// authenticate checks a message whose first fields are a peer's ID and its secret.
func (h *hub) authenticate(ctx context.Context, m message) error {
	h.mu.Lock()
	secret, known := h.secrets[string(m.find(1))]
	h.mu.Unlock()
	if !known || subtle.ConstantTimeCompare([]byte(secret), m.find(2)) != 1 {
		return errDenied
	}
	caller, _ := peer.FromContext(ctx)
	chain := caller.AuthInfo.(credentials.TLSInfo).State.PeerCertificates
	if len(chain) > 0 && !leadsToItsRoot(chain) {
		return errDenied
	}
	return nil
}

func leadsToItsRoot(chain []*x509.Certificate) bool {
	return chain[0].CheckSignatureFrom(chain[len(chain)-1]) == nil
}

func exchangeSecret(server interface{}, ctx context.Context, decode func(interface{}) error,
	_ grpc.UnaryServerInterceptor) (interface{}, error) {
	var request message
	if err := decode(&request); err != nil {
		return nil, err
	}
	h := server.(*hub)
	if err := h.authenticate(ctx, request); err != nil {
		return nil, err
	}
	return message{}.text(1, h.newSecret(string(request.find(1)))), nil
}

func streamResources(server interface{}, call grpc.ServerStream) error {
	var first message
	if err := call.RecvMsg(&first); err != nil {
		return err
	}
	h := server.(*hub)
	if err := h.authenticate(call.Context(), first.find(openField)); err != nil {
		return err
	}
	s := &stream{wake: make(chan struct{}, 1), timer: time.NewTimer(time.Duration(h.interval.Load()))}
	defer s.timer.Stop()
	defer h.unsubscribe(s)
	for _, url := range []string{serviceURL, listURL, bundleURL} {
		s.reply(message{}.bytes(requestField, message{}.text(3, url)))
	}
	go s.send(h, call)
	return s.receive(h, call)
}

var peerStreamService = grpc.ServiceDesc{
	ServiceName: "hashicorp.consul.internal.peerstream.PeerStreamService",
	HandlerType: (*interface{})(nil),
	Methods:     []grpc.MethodDesc{{MethodName: "ExchangeSecret", Handler: exchangeSecret}},
	Streams: []grpc.StreamDesc{
		{StreamName: "StreamResources", Handler: streamResources, ServerStreams: true, ClientStreams: true},
	},
}
