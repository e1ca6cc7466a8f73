package session

import (
	"slices"
	"time"

	"github.com/tokentape/tokentape/capture"
)

// A LinkKind says how a request came to be sent.
type LinkKind string

// The kinds of link.
const (
	First LinkKind = "first" // it waited for nothing that was recorded
	Turn  LinkKind = "turn"  // it follows the turn before it
	Retry LinkKind = "retry" // it follows a try that failed
	Spawn LinkKind = "spawn" // a reply started this sub-agent or side call
	Join  LinkKind = "join"  // it waited for sub-agents
)

// A Node is an exchange in its session's tree.
type Node struct {
	*capture.Exchange
	// Depth is 0 for the root's turns, 1 for those of its sub-agents, and so on.
	Depth int
	Kind  LinkKind
	// After holds the places in the tree of the exchanges that it waited for.
	After []int
	// Wait is the time from the last end among those to when it was due: a tool ran,
	// or a person thought. It is 0 for a First.
	Wait time.Duration
}

// Tree lays out one session. It takes the exchanges in order of start, and the link
// that a Linker gave each. A thread's turns keep their order, and a sub-agent's come
// together, below the reply that spawned it. Links that lead out of xs are left out.
func Tree(xs []*capture.Exchange, links []Link) []Node {
	nodes := make([]Node, len(xs))
	earlier := make(map[string]int, len(xs))
	// A thread is a list of turns. spawned holds the threads below each exchange.
	var roots []*[]int
	threadOf, spawned := make([]*[]int, len(xs)), make([][]*[]int, len(xs))
	for i, x := range xs {
		n, link := Node{Exchange: x, Kind: First}, links[i]
		waitFor := func(id string) (int, bool) {
			at, ok := earlier[id]
			if ok && !slices.Contains(n.After, at) {
				n.After, n.Wait = append(n.After, at), link.Think
			}
			return at, ok
		}
		parent, follows := waitFor(link.Parent)
		spawner, isSpawned := waitFor(link.SpawnedBy)
		switch {
		case follows:
			n.Kind, n.Depth, threadOf[i] = Turn, nodes[parent].Depth, threadOf[parent]
			if o := xs[parent].Outcome; o != capture.OK && o != capture.Cancelled {
				n.Kind = Retry
			}
		case isSpawned:
			n.Kind, n.Depth, threadOf[i] = Spawn, nodes[spawner].Depth+1, new([]int)
			spawned[spawner] = append(spawned[spawner], threadOf[i])
		default:
			threadOf[i] = new([]int)
			roots = append(roots, threadOf[i])
		}
		for _, id := range link.Joins {
			if _, ok := waitFor(id); ok && n.Kind != Spawn {
				n.Kind = Join
			}
		}
		*threadOf[i] = append(*threadOf[i], i)
		nodes[i], earlier[x.ID()] = n, i
	}

	tree, place := make([]Node, 0, len(xs)), make([]int, len(xs))
	var add func(threads []*[]int)
	add = func(threads []*[]int) {
		for _, turns := range threads {
			for _, i := range *turns {
				place[i], tree = len(tree), append(tree, nodes[i])
				add(spawned[i])
			}
		}
	}
	add(roots)
	for _, n := range tree {
		for j, i := range n.After {
			n.After[j] = place[i]
		}
	}
	return tree
}
