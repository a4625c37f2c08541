package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"

	"lockside.example/lockside"
)

func holdMany(ctx context.Context, s *servers) error {
	const count, callers, held = 10_000, 100, ttl + 2*time.Second
	client, err := lockside.New(lockside.Config{Server: s.tcp})
	if err != nil {
		return err
	}
	defer client.Close()
	leases, failures := make(lockside.Leases, count), make([]error, count)
	forEach := func(do func(i int) error) {
		var running sync.WaitGroup
		for first := range callers {
			running.Go(func() {
				for i := first; i < count; i += callers {
					failures[i] = do(i)
				}
			})
		}
		running.Wait()
	}
	forEach(func(i int) (err error) {
		leases[i], err = client.Acquire(ctx, fmt.Sprint("held/", i), lockside.TTL(ttl))
		return err
	})
	if err := errors.Join(failures...); err != nil {
		return err
	}
	time.Sleep(held)
	threads, goroutines, lost := pprof.Lookup("threadcreate").Count(), runtime.NumGoroutine(), 0
	forEach(func(i int) error { return leases[i].Release() })
	for _, failure := range failures {
		if failure != nil {
			lost++
		}
	}
	fmt.Printf("Go: %d leases with a ttl of %v held for %v: %d threads, %d goroutines, %d lost\n", count, ttl, held, threads, goroutines, lost)
	if lost > 0 {
		return fmt.Errorf("%d leases were lost", lost)
	}
	return nil
}
