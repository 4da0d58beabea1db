package worker

import (
	"container/heap"
	"hash/maphash"
	"sync"
	"time"
)

// readAhead is how many tasks are kept at hand even if no worker is idle.
const readAhead = 2 * takeLimit

// queue decides which task runs next.
//
// Invariants:
//  1. The tasks of one key form a lane, in the order that they were taken. A task
//     without a key is a lane by itself.
//  2. Only a lane's head is ready, out with a worker or waiting to be retried.
//  3. Of the ready tasks, the oldest goes out first.
type queue struct {
	opts *Options
	seed maphash.Seed

	mu      sync.Mutex // guards the rest
	work    sync.Cond  // a task is ready
	demand  sync.Cond  // more tasks are wanted, or none is out
	tails   map[uint64]*task
	ready   byOffset
	failing map[*task]*time.Timer
	sources map[*source]struct{}
	out     int
	tasks   int
	bytes   int64
	closed  bool
}

func newQueue(opts *Options) *queue {
	q := &queue{
		opts:    opts,
		seed:    maphash.MakeSeed(),
		tails:   map[uint64]*task{},
		failing: map[*task]*time.Timer{},
		sources: map[*source]struct{}{},
	}
	q.work.L, q.demand.L = &q.mu, &q.mu
	return q
}

// add queues the tasks of one batch.
func (q *queue) add(from *source, tasks []*task) {
	q.mu.Lock()
	defer q.mu.Unlock()
	from.left = len(tasks)
	q.sources[from] = struct{}{}
	for _, t := range tasks {
		q.tasks, q.bytes = q.tasks+1, q.bytes+t.cost()
		var tail *task
		if len(t.event.Key) > 0 {
			t.lane = maphash.Bytes(q.seed, t.event.Key) // a collision only costs parallelism
			tail, q.tails[t.lane] = q.tails[t.lane], t
		}
		if tail != nil {
			tail.next = t
		} else {
			q.offer(t)
		}
	}
}

// next finishes done, unless that is nil, and waits for another task. It returns
// nil once the queue is closed. Doing both at once spares waking a second worker
// for the next in done's lane.
func (q *queue) next(done *task) *task {
	q.mu.Lock()
	defer q.mu.Unlock()
	if done != nil {
		q.remove(done)
	}
	if q.out == 0 || q.wantsMore() {
		q.demand.Signal()
	}
	for len(q.ready) == 0 && !q.closed {
		q.work.Wait()
	}
	if q.closed {
		return nil
	}
	return q.pop()
}

// heads hands out every ready task below an offset, oldest first.
func (q *queue) heads(below uint64) (tasks []*task) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.ready) > 0 && q.ready[0].event.Offset < below {
		tasks = append(tasks, q.pop())
	}
	return tasks
}

// finish forgets a task that is out, and readies the next of its lane.
func (q *queue) finish(t *task) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.remove(t)
	q.work.Signal()
	q.demand.Signal()
}

// giveBack makes a task that is out ready again.
func (q *queue) giveBack(t *task) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.out--
	q.offer(t)
}

// retry makes a task that is out ready again after a delay.
func (q *queue) retry(t *task, delay time.Duration) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.out--
	q.failing[t] = time.AfterFunc(delay, func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.offer(t)
	})
}

// awaitDemand waits until more tasks are wanted, or reports that the queue is closed.
func (q *queue) awaitDemand() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	for !q.wantsMore() && !q.closed {
		q.demand.Wait()
	}
	return !q.closed
}

// awaitIdle waits until no task is out, or the queue is closed.
func (q *queue) awaitIdle() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.out > 0 && !q.closed {
		q.demand.Wait()
	}
}

func (q *queue) full() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.bytes >= q.opts.MaxBytes
}

// close wakes all who wait.
func (q *queue) close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.work.Broadcast()
	q.demand.Broadcast()
}

// abandon nacks all that is unfinished, once no handler is running.
func (q *queue) abandon() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, timer := range q.failing {
		timer.Stop()
	}
	for from := range q.sources {
		_ = from.batch.Nack() // it fails only if the batch has nothing left to give back
	}
}

// The rest need mu.

func (q *queue) wantsMore() bool {
	starved := len(q.ready)+q.out < q.opts.Workers
	return (starved || q.tasks < readAhead) && q.bytes < q.opts.MaxBytes && len(q.failing) < q.opts.MaxFailing
}

func (q *queue) offer(t *task) {
	heap.Push(&q.ready, t)
	q.work.Signal()
}

func (q *queue) pop() *task {
	q.out++
	return heap.Pop(&q.ready).(*task)
}

func (q *queue) remove(t *task) {
	q.out, q.tasks, q.bytes = q.out-1, q.tasks-1, q.bytes-t.cost()
	if t.failures > 0 {
		delete(q.failing, t)
	}
	if t.from.left--; t.from.left == 0 {
		delete(q.sources, t.from)
	}
	if t.next != nil {
		heap.Push(&q.ready, t.next)
		t.next = nil // a handler may keep its context, and must not keep the lane
	} else if len(t.event.Key) > 0 {
		delete(q.tails, t.lane)
	}
}

// byOffset is a [heap.Interface].
type byOffset []*task

func (h byOffset) Len() int           { return len(h) }
func (h byOffset) Less(i, j int) bool { return h[i].event.Offset < h[j].event.Offset }
func (h byOffset) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *byOffset) Push(t any)        { *h = append(*h, t.(*task)) }

func (h *byOffset) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return t
}
