package compare

import "math"

// A clustered is a mean over requests that come in clusters, such as sessions,
// within which they may be alike. Values are added cluster by cluster.
type clustered struct {
	sizes, sums clusterSums
}

// clusterSums has a sum for each cluster that was added to, in their order.
type clusterSums []clusterSum

type clusterSum struct {
	cluster int
	sum     float64
}

func (s *clusterSums) add(cluster int, value float64) {
	if last := len(*s) - 1; last >= 0 && (*s)[last].cluster == cluster {
		(*s)[last].sum += value
	} else if value != 0 {
		*s = append(*s, clusterSum{cluster, value})
	}
}

func (s clusterSums) total() (total float64) {
	for _, c := range s {
		total += c.sum
	}
	return total
}

func (c *clustered) add(cluster int, value float64) {
	c.sizes.add(cluster, 1)
	c.sums.add(cluster, value)
}

func (c *clustered) count() int { return int(c.sizes.total()) }

// mean is NaN if nothing was added.
func (c *clustered) mean() float64 { return c.sums.total() / c.sizes.total() }

// sumVariance is the variance of the sum of the values, as the clusters show it. It
// is NaN for a single cluster.
func (c *clustered) sumVariance() float64 {
	if len(c.sizes) < 2 {
		return math.NaN()
	}
	mean, sums, squares := c.mean(), c.sums, 0.0
	for _, size := range c.sizes {
		deviation := -mean * size.sum
		if len(sums) > 0 && sums[0].cluster == size.cluster {
			deviation, sums = deviation+sums[0].sum, sums[1:]
		}
		squares += deviation * deviation
	}
	return squares * float64(len(c.sizes)) / float64(len(c.sizes)-1)
}

// A share is a measured share of the requests.
type share struct {
	value float64
	interval
	variance float64
}

// estimate gives the mean with one of tests intervals that hold together 95 times in 100.
func (c *clustered) estimate(tests int) share {
	n := c.sizes.total()
	if len(c.sums) == 0 && n > 0 {
		return share{interval: interval{0, unseenShare(int(n))}}
	}
	// One request's worth is added, since a handful of differences understate their noise.
	variance := (c.sumVariance() + 1) / (n * n)
	halfWidth := tQuantile(float64(min(len(c.sizes), MostRuns)-1)) * widening(tests) * math.Sqrt(variance)
	mean := c.mean()
	return share{mean, interval{max(mean-halfWidth, -1), min(mean+halfWidth, 1)}, variance}
}

// unseenShare is the upper end for what happened to none of n requests. Nothing then
// shows how alike a session's requests are, so they count as independent.
func unseenShare(n int) float64 { return wilson(0, float64(n), normalQuantile).high }

// enoughUnseen is the least n whose unseenShare is within a limit.
func enoughUnseen(limit float64) float64 {
	return math.Ceil(normalQuantile * normalQuantile * (1 - limit) / limit)
}

// widening is the factor that makes several 95% intervals hold together, by Bonferroni.
func widening(tests int) float64 { return math.Erfinv(1-0.05/float64(tests)) / math.Erfinv(0.95) }
