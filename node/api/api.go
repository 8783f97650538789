// Package api serves a node's HTTP routes, on its local socket and over HTTPS.
package api

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"weir/internal/auth"
	"weir/internal/registry"
	"weir/internal/stream"
	"weir/internal/stream/group"
	"weir/kafka"
	"weir/mesh"
	"weir/mesh/bridge"
	"weir/mqtt"
	"weir/node/api/client"
	"weir/store"
)

const (
	maxRequestBytes = 1 << 20
	requestTimeout  = 30 * time.Second
)

// Options is the parts of a node that the routes reach.
type Options struct {
	Store     *store.Store
	Registry  *registry.Registry
	Authority *auth.Authority
	Directory *auth.Directory
	Streams   *stream.Service
	Groups    *group.Service
	Broker    *mqtt.Broker
	Kafka     *kafka.Server
	Mesh      *mesh.Mesh
	Bridges   *bridge.Service
	Log       *slog.Logger
	Listeners client.Listeners
	DataDir   string
	// Profile returns what this node's devices must be told now.
	Profile func() registry.Profile
	// Diagnose checks the node and its machine.
	Diagnose func(ctx context.Context, quick bool) client.Diagnosis
	// Origins are the web sites, besides the node itself, whose pages may open /mqtt.
	Origins []string
}

// Server holds the routes.
type Server struct {
	opts       Options
	started    time.Time
	routes     *http.ServeMux
	table      []route
	document   func() *openAPI
	visitors   *visitors
	allowances allowances
	uploads    *uploads
	consumers  openRequests[consumerRoute]
	origins    atomic.Pointer[[]string]
	scrapes    chan struct{}
	syncs      chan struct{}
	diagnosing sync.Mutex
	sameOrigin http.CrossOriginProtection
	// complaints keeps strangers from filling the log.
	complaints *rate.Limiter
}

// New returns the routes of a node.
func New(opts Options) *Server {
	s := &Server{opts: opts, started: time.Now(), routes: http.NewServeMux(), visitors: newVisitors(opts), uploads: newUploads(opts)}
	s.allowances.byTenant = map[string]*allowance{}
	s.complaints = rate.NewLimiter(1, 20)
	s.scrapes, s.syncs = make(chan struct{}, maxScrapes), make(chan struct{}, maxSyncs)
	s.SetOrigins(opts.Origins)
	s.addRoutes()
	opts.Mesh.AnswerWith(s.answerQuestion)
	s.document = sync.OnceValue(s.describeRoutes)
	return s
}

// SetOrigins replaces Options.Origins. Sockets that are open stay so.
func (s *Server) SetOrigins(patterns []string) { s.origins.Store(&patterns) }

// ServeHTTP serves every route. A caller needs a login unless its connection is Local.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The server reads what is left of a refused request's body, and must not wait for that for ever.
	if r.ContentLength != 0 {
		if err := http.NewResponseController(w).SetReadDeadline(time.Now().Add(requestTimeout)); err != nil {
			s.writeError(w, r, err)
			return
		}
	}
	if router, pattern := s.routes.Handler(r); pattern == "" {
		s.refuseRoute(w, r, router)
	} else {
		s.routes.ServeHTTP(w, r)
	}
}
