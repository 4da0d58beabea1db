// Package dashboard is the page of walinspect serve, and the server behind it.
package dashboard

import (
	"embed"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/walchan/walchan/internal/httpjson"
)

//go:embed page
var embedded embed.FS

// Options say what the page shows. Either of Live and History may be nil.
type Options struct {
	Live    *Live
	History http.Handler
	// Hosts are the names, beside localhost and the server's address, that a request
	// may use.
	Hosts []string
}

// Handler serves the page and its data.
func Handler(opts Options) http.Handler {
	page, _ := fs.Sub(embedded, "page") // the name is valid
	mux := http.NewServeMux()
	mux.Handle("/", http.FileServerFS(page))
	mux.HandleFunc("/api/parts", func(w http.ResponseWriter, _ *http.Request) {
		httpjson.Write(w, map[string]bool{"live": opts.Live != nil, "history": opts.History != nil})
	})
	if opts.Live != nil {
		mux.HandleFunc("/api/channel", opts.Live.serveChannel)
		mux.HandleFunc("/api/events", opts.Live.serveEvents)
	}
	if opts.History != nil {
		mux.Handle("/api/history/", http.StripPrefix("/api/history", opts.History))
	}
	return guard(mux, opts.Hosts)
}

// policy has the browser load nothing from elsewhere, and refuse to parse text as markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

func guard(next http.Handler, hosts []string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cache-Control", "no-store")
		switch {
		case !knownHost(r, hosts):
			httpjson.Fail(w, http.StatusMisdirectedRequest, errors.New("unknown host name: allow it with --allow-host"))
		case r.Method != http.MethodGet:
			h.Set("Allow", http.MethodGet)
			httpjson.Fail(w, http.StatusMethodNotAllowed, errors.New("only GET is answered"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// knownHost keeps out a site whose name has been pointed at this machine. The port may
// be any, as through a tunnel.
func knownHost(r *http.Request, hosts []string) bool {
	name := (&url.URL{Host: r.Host}).Hostname()
	if ip, err := netip.ParseAddr(name); err == nil {
		local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
		if ip.IsLoopback() || local != nil && local.AddrPort().Addr().Unmap() == ip.Unmap() {
			return true
		}
	}
	named := func(host string) bool { return strings.EqualFold(host, name) }
	return named("localhost") || slices.ContainsFunc(hosts, named)
}
