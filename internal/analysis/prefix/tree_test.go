package prefix

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTreeAgreesWithComparingEveryPair(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		var tree Tree
		var prompts [][]uint64
		var owners []int
		for i := range 1 + random.IntN(25) {
			prompt := []uint64{uint64(random.IntN(2))}
			if i > 0 && random.IntN(5) > 0 {
				earlier := prompts[random.IntN(i)]
				prompt = slices.Clone(earlier[:min(len(earlier), 1+random.IntN(2*len(earlier)))])
			}
			for range random.IntN(3) * random.IntN(30) {
				prompt = append(prompt, Chain(prompt[len(prompt)-1], uint64(random.IntN(2))))
			}
			prompts, owners = append(prompts, prompt), append(owners, random.IntN(3))
			if err := tree.Add(prompt, owners[i], func() ([]uint64, error) { return prompt, nil }); err != nil {
				t.Fatal(err)
			}
		}
		withOwn := map[int]bool{}
		for i, prompt := range prompts {
			want := 0
			for j, other := range prompts {
				for owners[i] != owners[j] && want < min(len(prompt), len(other)) && prompt[want] == other[want] {
					want++
				}
			}
			if got := tree.Shared(prompt); got != want {
				t.Fatalf("seed %d: prompt %d shares %d blocks, want %d", seed, i, got, want)
			}
			if want < len(prompt) {
				withOwn[owners[i]] = true
			}
		}
		if got := tree.Owners(); got != len(withOwn) {
			t.Fatalf("seed %d: %d owners, want %d", seed, got, len(withOwn))
		}
	}
}
