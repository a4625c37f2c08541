// Demo holds a lock until it is lost, or increments a counter under it.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	pb "example/gen/lockside/v1"
	"example/lock"
)

const usage = `usage: demo SERVER LOCK hold
       demo SERVER LOCK count FILE TIMES`

func request(name string) *pb.AcquireRequest {
	return &pb.AcquireRequest{
		Name: name,
		Wait: durationpb.New(5 * time.Minute),
		Ttl:  durationpb.New(10 * time.Second),
	}
}

func hold(ctx context.Context, client pb.LockServiceClient, name string) error {
	return lock.Do(ctx, client, request(name), func(ctx context.Context, lease *lock.Lease) error {
		fmt.Println("holding", lease.Token)
		<-ctx.Done()
		fmt.Println("lost")
		return context.Cause(ctx)
	})
}

func increment(ctx context.Context, client pb.LockServiceClient, name, file string) error {
	return lock.Do(ctx, client, request(name), func(_ context.Context, lease *lock.Lease) error {
		text, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		value, err := strconv.Atoi(strings.TrimSpace(string(text)))
		if err != nil {
			return err
		}
		if err := lease.Err(); err != nil {
			return err
		}
		return os.WriteFile(file, []byte(strconv.Itoa(value+1)), 0o644)
	})
}

func run(ctx context.Context, args []string) error {
	holding := len(args) == 3 && args[2] == "hold"
	if !holding && (len(args) != 5 || args[2] != "count") {
		return errors.New(usage)
	}
	conn, err := lock.Dial(args[0])
	if err != nil {
		return err
	}
	defer conn.Close()
	client := pb.NewLockServiceClient(conn)
	if holding {
		return hold(ctx, client, args[1])
	}
	times, err := strconv.Atoi(args[4])
	for ; err == nil && times > 0; times-- {
		err = increment(ctx, client, args[1], args[3])
	}
	return err
}

func main() {
	log.SetFlags(0)
	if err := run(context.Background(), os.Args[1:]); errors.Is(err, lock.ErrLost) {
		os.Exit(74)
	} else if err != nil {
		log.Fatal(err)
	}
}
