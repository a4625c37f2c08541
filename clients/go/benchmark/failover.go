package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"
)

const (
	tries  = 9
	target = 50 * time.Millisecond
)

func compareFailover(ctx context.Context, s *servers) error {
	etcd, err := s.startEtcd()
	if err != nil {
		return err
	}
	fmt.Println("| without a leader after SIGKILL | tries | median, ms | maximum, ms |\n|---|--:|--:|--:|")
	var missed error
	for _, system := range [][2]string{{withExit, s.socket}, {"Lockside", s.socket}, {"etcd", etcd}, {"redsync", s.redis}} {
		gaps, failures := make([]time.Duration, tries), make([]error, tries)
		var running sync.WaitGroup
		for i := range tries {
			// The tries overlap, and their kills are spread evenly over the time between two renewals.
			reign := time.Second + ttl/3*time.Duration(i)/tries
			running.Go(func() { gaps[i], failures[i] = killLeader(ctx, system[0], system[1], reign) })
		}
		running.Wait()
		if err := errors.Join(failures...); err != nil {
			return fmt.Errorf("%s: %w", system[0], err)
		}
		longest := slices.Max(gaps)
		fmt.Printf("| %s | %d | %.1f | %.1f |\n", system[0], tries, median(gaps).Seconds()*1e3, longest.Seconds()*1e3)
		if system[0] == withExit && longest >= target {
			missed = fmt.Errorf("%s took %v, which is not under %v", withExit, longest, target)
		}
	}
	return missed
}

// killLeader gives the time from just before the kill until a waiting candidate knows that it leads.
func killLeader(ctx context.Context, system, address string, reign time.Duration) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	name := "election/" + rand.Text()
	leader := exec.CommandContext(ctx, self, "lead", system, address, name)
	leader.Stderr = os.Stderr
	output, err := leader.StdoutPipe()
	if err != nil {
		return 0, err
	}
	if err := leader.Start(); err != nil {
		return 0, err
	}
	defer func() {
		cancel()
		_ = leader.Wait()
	}()
	if _, err := bufio.NewReader(output).ReadString('\n'); err != nil {
		return 0, fmt.Errorf("the first leader was not elected: %w", err)
	}
	elected := make(chan error, 1)
	go func() { elected <- campaigns[system](ctx, address, name) }()
	select {
	case err := <-elected:
		return 0, errors.Join(errors.New("the second campaign ended while the leader lived"), err)
	case <-time.After(reign):
	}
	killed := time.Now()
	if err := leader.Process.Kill(); err != nil {
		return 0, err
	}
	err = <-elected
	return time.Since(killed), err
}
