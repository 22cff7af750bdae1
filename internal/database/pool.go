package database

import (
	"context"
	"slices"
	"sync"
	"time"
)

// Pool lends sessions. Unlike pgxpool it can prefer the one that already has a summary's prepared
// statements.
type Pool struct {
	Address Address
	// Patient, if set before the first use, retries a statement outside a transaction after each lock timeout. Its locks are
	// released in between, so the application's transaction is never the one that a deadlock aborts.
	Patient bool

	purpose string
	permits chan struct{}

	mu       sync.Mutex
	idle     []*Conn
	closedAt time.Time
}

// idleLife is how long a session that nobody uses stays open.
const idleLife = time.Minute

// NewPool returns a pool of at most size sessions, opened as they are needed.
func NewPool(address Address, purpose string, size int) *Pool {
	return &Pool{Address: address, purpose: purpose, permits: make(chan struct{}, size)}
}

// With lends a session to work, if possible one that has worked for summary.
func (p *Pool) With(ctx context.Context, summary string, work func(*Conn) error) error {
	select {
	case p.permits <- struct{}{}:
		defer func() { <-p.permits }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	lentAt := time.Now()
	conn := p.take(summary)
	if conn == nil {
		var err error
		if conn, err = p.Address.Connect(ctx, p.purpose); err != nil {
			return err
		}
		if err := conn.Do(ctx, ShortLockTimeout); err != nil {
			conn.Close()
			return err
		}
		conn.patient = p.Patient
	}
	err := work(conn)
	conn.Rollback()
	if conn.IsClosed() {
		// Whatever ended this session has probably ended the others.
		p.Close()
		return err
	}
	if ctx.Err() != nil {
		conn.Close() // a cancel request may still be on its way
		return err
	}
	if conn.idleSince = time.Now(); summary != "" {
		conn.served[summary] = true
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closedAt.After(lentAt) {
		conn.Close()
	} else {
		p.idle = append(p.idle, conn)
	}
	return err
}

func (p *Pool) take(summary string) *Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	at := slices.IndexFunc(p.idle, func(c *Conn) bool { return c.served[summary] })
	if at < 0 {
		at = len(p.idle) - 1
	}
	conn := p.idle[at]
	p.idle = slices.Delete(p.idle, at, at+1)
	return conn
}

// Expire closes the sessions that have been idle for long, or hold prepared statements of a summary that is gone.
func (p *Pool) Expire(gone func(summary string) bool) {
	p.closeIdle(func(c *Conn) bool {
		for summary := range c.served {
			if gone(summary) {
				return true
			}
		}
		return time.Since(c.idleSince) > idleLife
	})
}

// Close closes the idle sessions, and those that are lent when they come back. The pool can still open new ones.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closedAt = time.Now()
	p.mu.Unlock()
	p.closeIdle(func(*Conn) bool { return true })
}

func (p *Pool) closeIdle(which func(*Conn) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(c *Conn) bool {
		if !which(c) {
			return false
		}
		c.Close()
		return true
	})
}
