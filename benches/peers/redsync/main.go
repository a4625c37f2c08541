// Command redsync measures acquire-and-release cycles of redsync. See ../run.
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
)

const (
	ttl = 10 * time.Second
	// As in Redisson. The default, 10 for each core, starves many callers on a small machine.
	poolSize = 64
)

type lock struct {
	name string
	held atomic.Bool
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 7 {
		log.Fatal("expected plain|pipelined REDIS_PORT CALLERS own|one|new WARMUP_SECONDS SECONDS")
	}
	callers := must(strconv.Atoi(os.Args[3]))
	shareOne := os.Args[4] == "one"
	warmup := must(time.ParseDuration(os.Args[5] + "s"))
	length := must(time.ParseDuration(os.Args[6] + "s"))

	client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + os.Args[2], PoolSize: poolSize})
	// redsync would retry a dead Redis as it does a taken lock.
	must(client.Ping(context.Background()).Result())
	var commands redis.UniversalClient = client
	if os.Args[1] == "pipelined" {
		commands = must(client.AutoPipeline())
	}
	service := redsync.New(goredis.NewPool(commands))

	// Fresh names, so that the leases of an interrupted run cannot block this one.
	prefix := "redsync:" + rand.Text()[:8] + ":"
	start := time.Now().Add(warmup)
	samples := make([][]time.Duration, callers)
	var running sync.WaitGroup
	var current *lock
	for i := range callers {
		if current == nil || !shareOne {
			current = &lock{name: prefix + strconv.Itoa(i)}
		}
		target := current
		running.Go(func() { samples[i] = cycle(service, target, os.Args[4] == "new", start, start.Add(length)) })
	}
	// The callers retry without limit, so a Redis that dies must not hang the run.
	time.AfterFunc(warmup+length+time.Minute, func() { log.Fatal("the callers did not finish") })
	running.Wait()
	report(samples, length)
}

// cycle takes turns until end, and returns the time to acquire of each one that ended after start.
func cycle(service *redsync.Redsync, target *lock, newNames bool, start, end time.Time) []time.Duration {
	var samples []time.Duration
	for turn := 0; ; turn++ {
		name := target.name
		if newNames {
			name += ":" + strconv.Itoa(turn)
		}
		// Wait as long as it takes, like the other systems, at redsync's own pace of polling.
		mutex := service.NewMutex(name, redsync.WithExpiry(ttl), redsync.WithTries(math.MaxInt))
		asked := time.Now()
		if err := mutex.Lock(); err != nil {
			log.Fatal(err)
		}
		if target.held.Swap(true) {
			log.Fatalf("two callers hold %s", target.name)
		}
		took := time.Since(asked)
		target.held.Store(false)
		if !must(mutex.Unlock()) {
			log.Fatalf("%s was lost before its release", target.name)
		}
		now := time.Now()
		if now.After(end) {
			return samples
		}
		if now.After(start) {
			samples = append(samples, took)
		}
	}
}

func report(samples [][]time.Duration, length time.Duration) {
	all := slices.Concat(samples...)
	if len(all) == 0 {
		log.Fatal("no cycle ended in the measured time")
	}
	slices.Sort(all)
	least, most := len(all), 0
	for _, turns := range samples {
		least, most = min(least, len(turns)), max(most, len(turns))
	}
	fmt.Printf(`{"cycles_per_second": %.1f, "median_acquire_us": %.1f, "fairness": %.4f}`+"\n",
		float64(len(all))/length.Seconds(), all[len(all)/2].Seconds()*1e6, float64(least)/float64(most))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
