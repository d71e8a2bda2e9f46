// A minimal hub on grpc-go, to compare the gateway with. It does only what `peerstream bench`
// needs: it stores nothing, exports every service to every peer, and tracks no nonce.
package main

import (
	"crypto/tls"
	"encoding/json"
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
)

const usualInterval = 15 * time.Second

var (
	listen     = flag.String("listen", "", "the peering address")
	api        = flag.String("http", "", "the address of the HTTP API")
	pki        = flag.String("pki", "", "a folder with root.pem, chain.pem and leaf.key")
	serverName = flag.String("server-name", "", "the name in the leaf")
	interval   = flag.Duration("heartbeat-interval", usualInterval, "until SIGUSR1")
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func (h *hub) routes() http.Handler {
	root, err := os.ReadFile(*pki + "/root.pem")
	check(err)
	mux := http.NewServeMux()
	route := func(path string, answer func(*http.Request) interface{}) {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			result := answer(r)
			// net/http hangs up on a client whose large body was left unread.
			_, _ = io.Copy(io.Discard, r.Body)
			_ = json.NewEncoder(w).Encode(result)
		})
	}
	route("/v1/status/leader", func(*http.Request) interface{} { return *listen })
	route("/v1/peering/token", func(*http.Request) interface{} {
		id := newUUID()
		token, err := json.Marshal(map[string]interface{}{
			"CA": []string{string(root)}, "ServerAddresses": []string{*listen},
			"ServerName": *serverName, "PeerID": id, "EstablishmentSecret": h.newSecret(id),
		})
		check(err)
		return map[string][]byte{"PeeringToken": token}
	})
	route("/v1/catalog/register", func(r *http.Request) interface{} {
		var body registration
		check(json.NewDecoder(r.Body).Decode(&body))
		h.register(&body)
		return true
	})
	// Exports and removals are accepted, and change nothing.
	route("/", func(*http.Request) interface{} { return true })
	mux.Handle("/v1/config/exported-services/", http.NotFoundHandler())
	return mux
}

func newServer() *grpc.Server {
	certificate, err := tls.LoadX509KeyPair(*pki+"/chain.pem", *pki+"/leaf.key")
	check(err)
	return grpc.NewServer(
		grpc.Creds(credentials.NewTLS(&tls.Config{
			Certificates:           []tls.Certificate{certificate},
			ClientAuth:             tls.RequestClientCert,
			SessionTicketsDisabled: true,
			// Otherwise each connection's first updates are cut into several records.
			DynamicRecordSizingDisabled: true,
		})),
		grpc.CustomCodec(rawCodec{}),
		// The defaults cost 96 KiB a connection, and TLS buffers what it reads anyway.
		grpc.ReadBufferSize(0),
		grpc.WriteBufferSize(2<<10),
		// Fixed windows switch off the PINGs that estimate bandwidth.
		grpc.InitialWindowSize(1<<20),
		grpc.InitialConnWindowSize(1<<20),
	)
}

func main() {
	flag.Parse()
	// The other core is the load generator's, and idle threads that look for work cost CPU time.
	if os.Getenv("GOMAXPROCS") == "" {
		runtime.GOMAXPROCS(1)
	}
	h := &hub{secrets: map[string]string{}, services: map[string]*service{}, streams: map[*stream]struct{}{}}
	h.interval.Store(int64(*interval))
	calm := make(chan os.Signal, 1)
	signal.Notify(calm, syscall.SIGUSR1)

	server := newServer()
	server.RegisterService(&peerStreamService, h)
	listener, err := net.Listen("tcp", *listen)
	check(err)
	go func() { check(server.Serve(listener)) }()
	go func() { check(http.ListenAndServe(*api, h.routes())) }()
	for range calm {
		h.pace(usualInterval)
	}
}
