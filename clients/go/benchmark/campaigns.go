package main

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"lockside.example/lockside"
)

// campaigns return once elected, and stay the leader until ctx ends. All renew at a third of the ttl.
var campaigns = map[string]func(ctx context.Context, address, name string) error{
	withExit: func(ctx context.Context, address, name string) error {
		return campaignLockside(ctx, address, name, lockside.TTL(ttl), lockside.ReleaseOnExit())
	},
	"Lockside": func(ctx context.Context, address, name string) error {
		return campaignLockside(ctx, address, name, lockside.TTL(ttl))
	},
	"etcd":    campaignEtcd,
	"redsync": campaignRedsync,
}

const withExit = "Lockside with release_on_exit"

func campaignLockside(ctx context.Context, address, name string, options ...lockside.Option) error {
	client, err := lockside.New(lockside.Config{Server: address})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = client.Close() })
	_, err = client.Campaign(ctx, name, "value", options...)
	return err
}

func campaignEtcd(ctx context.Context, address, name string) error {
	client, err := etcd.New(etcd.Config{Endpoints: []string{address}, Context: ctx})
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = client.Close() })
	session, err := concurrency.NewSession(client, concurrency.WithTTL(int(ttl.Seconds())))
	if err != nil {
		return err
	}
	return concurrency.NewElection(session, name).Campaign(ctx, "value")
}

func campaignRedsync(ctx context.Context, address, name string) error {
	client := redis.NewClient(&redis.Options{Addr: address})
	context.AfterFunc(ctx, func() { _ = client.Close() })
	// It waits as long as it takes, at redsync's own pace of polling.
	mutex := redsync.New(goredis.NewPool(client)).NewMutex(name, redsync.WithExpiry(ttl), redsync.WithTries(math.MaxInt))
	if err := mutex.LockContext(ctx); err != nil {
		return err
	}
	go func() {
		for range time.Tick(ttl / 3) {
			if extended, _ := mutex.ExtendContext(ctx); !extended {
				return
			}
		}
	}()
	return nil
}

// lead is the process that gets killed.
func lead(ctx context.Context, system, address, name string) error {
	if err := campaigns[system](ctx, address, name); err != nil {
		return err
	}
	fmt.Println("elected")
	<-ctx.Done()
	return nil
}
