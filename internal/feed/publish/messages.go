package publish

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"

	"github.com/summaryctl/summaryctl/internal/feed"
	"github.com/summaryctl/summaryctl/internal/store"
	"github.com/summaryctl/summaryctl/internal/stream"
)

const (
	// longestKey keeps a subject within a server's default limit on a line of the protocol, even if all of it is escaped.
	longestKey = 1000
	// mostBuffered bounds the events of a commit that wait for more on their subjects.
	mostBuffered = 2 << 20
)

var allRows feed.Scope

// hasSubject is false for a key whose rows are only among all rows.
func hasSubject(scope feed.Scope) bool { return !scope.Null && len(scope.Key) <= longestKey }

// message is the events of one commit on one subject, which may take several messages of NATS.
type message struct {
	scope    feed.Scope
	previous string
	events   []byte
	sent     int
}

func (p *publisher) cursorOf(scope feed.Scope) feed.Cursor { return cmp.Or(p.cursors[scope], p.base) }

func (p *publisher) add(ctx context.Context, m *message, event feed.Event) {
	line := event.JSON()
	m.events, p.buffered = append(append(m.events, line...), '\n'), p.buffered+len(line)+1
	for size := p.out.PartSize(); len(m.events) > size; {
		p.sendSome(ctx, m, cmp.Or(bytes.LastIndexByte(m.events[:size], '\n')+1, size))
	}
}

// sendSome sends the start of a commit, under a cursor that only links it to the rest.
func (p *publisher) sendSome(ctx context.Context, m *message, size int) {
	m.sent++
	p.send(ctx, m, size, stream.FeedMessage{Cursor: fmt.Sprintf("%s+%d", p.at, m.sent)})
}

func (p *publisher) send(ctx context.Context, m *message, size int, out stream.FeedMessage) {
	switch out.Previous, out.Events = m.previous, m.events[:size]; {
	case out.Since != 0:
		out.Subject = "empty"
	case m.scope.Keyed:
		out.Subject = "key." + stream.Token(m.scope.Key)
	default:
		out.Subject, out.After, p.lastOfAll = "all", p.lastOfAll, 0
	}
	p.out.Send(ctx, out)
	m.events, m.previous, p.lastCursor, p.buffered = bytes.Clone(m.events[size:]), out.Cursor, out.Cursor, p.buffered-size
}

func (p *publisher) finish(ctx context.Context, page feed.Page, m *message, at feed.Cursor) {
	p.add(ctx, m, feed.Event{Type: feed.Commit, Cursor: at.String(), Held: page.HeldAmong(p.held, m.scope)})
	p.send(ctx, m, len(m.events), stream.FeedMessage{Cursor: at.String()})
}

// opened returns the present commit's message to a scope's subject, or nil if it has none.
func (p *publisher) opened(to feed.Scope) *message {
	if p.open[to] == nil && hasSubject(to) {
		p.open[to] = &message{scope: to, previous: p.cursorOf(to).String()}
	}
	return p.open[to]
}

func (p *publisher) publishPart(ctx context.Context, page feed.Page, part store.FeedPart) error {
	p.at = page.After(part)
	err := page.Changes(part, func(key feed.Scope, event feed.Event) {
		if m := p.opened(key); m != nil {
			p.add(ctx, m, event)
		}
	})
	if err != nil {
		return err
	}
	if p.buffered > mostBuffered {
		for _, m := range p.open {
			if len(m.events) > 0 {
				p.sendSome(ctx, m, len(m.events))
			}
		}
	}
	if !part.Ends {
		return nil
	}
	for _, key := range page.HeldOrHealed(p.held, part.Held) {
		p.opened(key)
	}
	p.held = part.Held
	all := p.opened(allRows)
	for to, m := range p.open {
		if p.cursors[to] = p.at; m != all {
			p.finish(ctx, page, m, p.at)
		}
	}
	p.finish(ctx, page, all, p.at)
	p.open = map[feed.Scope]*message{}
	return nil
}

// publishRows publishes the log up to the table's present rows, and then those. Each subject's rows have its last
// cursor, so a client that is there drops them. With forget, all get a new one.
func (p *publisher) publishRows(ctx context.Context, forget bool) error {
	rows, err := p.feed.Rows(ctx, nil, true)
	if err != nil {
		return err
	}
	defer rows.Close()
	if err := p.publishLog(ctx, new(rows.End())); err != nil {
		return err
	} else if p.at != rows.End() {
		return errStartAgain
	}
	if p.held = rows.Held; forget {
		p.base, p.cursors = p.at, map[feed.Scope]feed.Cursor{}
	}
	all := p.rowsOf(ctx, allRows)
	p.sendSome(ctx, all, len(all.events))
	if err := p.flush(ctx, &p.firstRows); err != nil {
		return err
	}
	if err := rows.Each(func(_ feed.Scope, event feed.Event) error { p.add(ctx, all, event); return ctx.Err() }); err != nil {
		return err
	}
	p.finish(ctx, rows.Page, all, p.cursorOf(allRows))
	if err := p.flush(ctx, &p.tail); err != nil {
		return err
	}
	if p.lastOfAll = p.tail.sequence; rows.KeyPlace > 0 {
		if err := p.publishKeys(ctx, rows); err != nil {
			return err
		}
	}
	if err := p.flush(ctx, &p.lastRows); err != nil {
		return err
	}
	if has, err := p.out.Has(ctx, p.firstRows.sequence, p.firstRows.cursor); err != nil || !has {
		return cmp.Or(err, errNoRoom)
	}
	return nil
}

// rowsOf begins a message that has a subject's present rows.
func (p *publisher) rowsOf(ctx context.Context, scope feed.Scope) *message {
	m := &message{scope: scope}
	p.add(ctx, m, feed.Event{Type: feed.Reset})
	return m
}

// publishKeys publishes the rows of each key that has some, has a cursor of its own, or is held. A last message speaks
// for all other keys.
func (p *publisher) publishKeys(ctx context.Context, rows *feed.Rows) error {
	rowless := maps.Clone(p.cursors)
	for _, key := range rows.HeldOrHealed(nil, p.held) {
		rowless[key] = p.base
	}
	var m *message
	finish := func() {
		if m != nil {
			p.finish(ctx, rows.Page, m, p.cursorOf(m.scope))
		}
	}
	p.keys = 0
	err := rows.Each(func(key feed.Scope, event feed.Event) error {
		if !hasSubject(key) {
			return nil
		} else if m == nil || m.scope != key {
			finish()
			m, p.keys = p.rowsOf(ctx, key), p.keys+1
			delete(rowless, key)
		}
		p.add(ctx, m, event)
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	finish()
	for key := range rowless {
		if key.Keyed && hasSubject(key) {
			p.finish(ctx, rows.Page, p.rowsOf(ctx, key), p.cursorOf(key))
		}
	}
	m = p.rowsOf(ctx, allRows)
	p.add(ctx, m, feed.Event{Type: feed.Commit, Cursor: p.base.String()})
	p.send(ctx, m, len(m.events), stream.FeedMessage{Cursor: p.base.String(), Since: p.firstRows.sequence})
	return nil
}
