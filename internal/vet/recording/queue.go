package recording

import "container/heap"

// A Queue gives out its least item first.
type Queue[T any] struct {
	items  []T
	Before func(a, b T) bool
}

// Add adds an item.
func (q *Queue[T]) Add(item T) { heap.Push(q, item) }

// Take removes the least item, and returns it.
func (q *Queue[T]) Take() T { return heap.Pop(q).(T) }

// First returns the least item.
func (q *Queue[T]) First() T { return q.items[0] }

func (q *Queue[T]) Len() int           { return len(q.items) }
func (q *Queue[T]) Less(i, j int) bool { return q.Before(q.items[i], q.items[j]) }
func (q *Queue[T]) Swap(i, j int)      { q.items[i], q.items[j] = q.items[j], q.items[i] }

// Push is for package heap.
func (q *Queue[T]) Push(item any) { q.items = append(q.items, item.(T)) }

// Pop is for package heap.
func (q *Queue[T]) Pop() any {
	last := len(q.items) - 1
	item := q.items[last]
	clear(q.items[last:])
	q.items = q.items[:last]
	return item
}
