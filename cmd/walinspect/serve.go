package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/walchan/walchan/channel"
	"github.com/walchan/walchan/cmd/walinspect/internal/dashboard"
	"github.com/walchan/walchan/history/server"
	"github.com/walchan/walchan/internal/keyfile"
)

type serveFlags struct {
	listen   string
	hosts    []string
	live     dashboard.LiveOptions
	archives []string
	store    string
	cache    string
}

func serveCommand() *cobra.Command {
	var f serveFlags
	cmd := newVerb(&cobra.Command{
		Use:   "serve [DIR]",
		Short: "Show a channel, and the history of runs, in a browser",
		Long: `Show a channel, and the history of runs, in a browser.

The page has no login: whoever can reach the address sees all that it shows.`,
		Example: `  walinspect serve queue
  walinspect serve queue --bodies --history /var/lib/agent/history
  walinspect serve --history /mnt/web-1 --history /mnt/web-2 --cache /var/cache/walinspect`,
	}, f.serve)
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return run(cmd, append(args, "")) } // DIR is optional
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "127.0.0.1:7070", "listen on this `ADDRESS`; port 0 picks a free one")
	flags.StringArrayVar(&f.hosts, "allow-host", nil, "also answer requests for this host `NAME` (repeatable)")
	flags.BoolVar(&f.live.Bodies, "bodies", false, "show the keys, headers and bodies of events")
	flags.DurationVar(&f.live.Every, "every", 2*time.Second, "look at the channel and the archives this often")
	flags.StringArrayVar(&f.archives, "history", nil, "show the runs archived in this `DIRECTORY` (repeatable)")
	flags.StringVar(&f.store, "store", string(server.Bolt), "cache the runs in this `KIND` of store: bbolt or files")
	flags.StringVar(&f.cache, "cache", "", "keep that store in this `DIRECTORY` (default: a temporary one)")
	addKeyFile(cmd)
	return cmd
}

func (f *serveFlags) serve(c *call) (err error) {
	if c.dir == "" && len(f.archives) == 0 {
		return usagef("name a DIR, a --history directory or both")
	} else if f.live.Every <= 0 {
		return usagef("--every must be above zero")
	}
	page := dashboard.Options{Hosts: f.hosts}
	if page.Live, err = f.watch(c); err != nil {
		return err
	}
	ctx, stop := c.untilInterrupt()
	defer stop()
	listener, err := net.Listen("tcp", f.listen)
	if err != nil {
		return advisedError{err, "choose another address with --listen HOST:PORT"}
	}
	defer func() { _ = listener.Close() }() // Serve has closed it, if it got that far

	var background sync.WaitGroup
	if len(f.archives) > 0 {
		fetcher, release, failure := f.fetcher()
		if failure != nil {
			return failure
		}
		defer func() { err = errors.Join(err, release()) }()
		page.History = fetcher.Handler()
		background.Go(func() { fetcher.Run(ctx) })
	}
	if page.Live != nil {
		background.Go(func() { page.Live.Run(ctx) })
	}
	defer background.Wait()
	defer stop()
	return f.answer(ctx, c, listener, page)
}

func (f *serveFlags) watch(c *call) (_ *dashboard.Live, err error) {
	if c.dir == "" {
		return nil, nil
	}
	if c.keyFile != "" {
		if f.live.Keys, err = keyfile.Read(c.keyFile); err != nil {
			return nil, err
		}
	}
	live, err := dashboard.Watch(c.dir, f.live)
	return live, adviseOn(err, channel.ErrNotFound, noChannelAdvice)
}

func (f *serveFlags) fetcher() (_ *server.Fetcher, release func() error, err error) {
	cache, removeCache := f.cache, func() error { return nil }
	if cache == "" {
		if cache, err = os.MkdirTemp("", "walinspect-history"); err != nil {
			return nil, nil, err
		}
		removeCache = func() error { return os.RemoveAll(cache) }
	}
	store, err := server.OpenStore(cache, server.StoreKind(f.store))
	if err != nil {
		return nil, nil, errors.Join(err, removeCache())
	}
	release = func() error { return errors.Join(store.Close(), removeCache()) }
	fetcher, err := server.NewFetcher(store, server.Options{Dirs: f.archives, Every: f.live.Every})
	if err != nil {
		return nil, nil, errors.Join(err, release())
	}
	return fetcher, release, nil
}

func (f *serveFlags) answer(ctx context.Context, c *call, listener net.Listener, page dashboard.Options) error {
	address := *listener.Addr().(*net.TCPAddr)
	if !address.IP.IsLoopback() {
		c.warn("the page has no login, and other machines can reach %s", &address)
	}
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if name, _, _ := net.SplitHostPort(f.listen); name != "" {
		page.Hosts = append(page.Hosts, name)
	}
	url := fmt.Sprintf("http://%s/", &address)
	c.print(map[string]string{"url": url}, func() { c.out.Linef("serving %s", url) })
	if err := c.out.Flush(); err != nil {
		return err
	}
	const patience = time.Minute
	s := &http.Server{Handler: dashboard.Handler(page), ReadTimeout: patience, WriteTimeout: patience}
	defer context.AfterFunc(ctx, func() { _ = s.Close() })()
	if err := s.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
