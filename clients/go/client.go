// Package lockside is the client of Lockside, a lock service on Redis.
//
//	err := client.Do(ctx, "invoice/42", func(ctx context.Context, lease *lockside.Lease) error {
//		return write(ctx, lease.Token())
//	})
//
// A lock is held as a [Lease], which renews itself until it is released or lost. Calls are repeated
// safely through restarts and failovers, and may be cancelled at any point.
package lockside

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
)

// Version is the release of this library.
const Version = "0.3.0"

const (
	lockService = "/lockside.v1.LockService/"
	// The server's limit on the calls or leases in one message.
	itemsPerMessage = 1000
	// Past this many calls and clean-ups, a lease that nobody holds is left to run out.
	mostTasks = 100_000
	// How long Close waits for clean-ups.
	closePatience = time.Second
)

// Client is a connection to a Lockside server. It is safe for concurrent use, and one is enough for a
// program.
type Client struct {
	conn  *grpc.ClientConn
	owner string
	// socket is the server's path, or empty over TCP.
	socket   string
	log      *slog.Logger
	pipeline *pipeline
	renewer  *renewer
	tasks    atomic.Int64

	// open ends when Close begins, and connected after the clean-ups.
	open, connected   context.Context
	close, disconnect context.CancelFunc
}

// Connect makes a client from the LOCKSIDE_* variables. It connects at the first call.
func Connect() (*Client, error) {
	config, err := ConfigFromEnv()
	if err != nil {
		return nil, err
	}
	return New(config)
}

// New makes a client from config alone. It connects at the first call.
func New(config Config) (*Client, error) {
	conn, err := dial(config)
	if err != nil {
		return nil, err
	}
	c := &Client{conn: conn, owner: cmp.Or(config.Owner, defaultOwner()), log: config.Logger}
	c.socket = socketPath(config.Server)
	c.connected, c.disconnect = context.WithCancel(context.Background())
	c.open, c.close = context.WithCancel(c.connected)
	c.pipeline, c.renewer = startPipeline(c.connected, conn), startRenewer(c.open, conn)
	return c, nil
}

// Close fails the open calls and ends the connection, within a second. A lease that is still held is
// lost. It is left to run out, as its work may not have stopped. The error is always nil.
//
// Call it before the program exits: releases that are still in the background get that second.
func (c *Client) Close() error {
	c.close()
	for _, lease := range c.renewer.all() {
		lease.lose(errClosedUnder)
	}
	for until := time.Now().Add(closePatience); c.tasks.Load() > 0 && time.Now().Before(until); {
		time.Sleep(time.Millisecond)
	}
	c.disconnect()
	_ = c.conn.Close() // It fails only the second time.
	return nil
}

// logger looks the default up each time, as a program may set it after it has made its client.
func (c *Client) logger() *slog.Logger { return cmp.Or(c.log, slog.Default()) }

// later runs a clean-up that its caller should not wait for.
func (c *Client) later(task func()) {
	if c.tasks.Add(1) > mostTasks {
		c.tasks.Add(-1)
		return
	}
	go func() {
		defer c.tasks.Add(-1)
		task()
	}()
}

// bind returns a context that also ends when the client is closed.
func (c *Client) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.open, cancel)
	return ctx, func() {
		stop()
		cancel()
	}
}
