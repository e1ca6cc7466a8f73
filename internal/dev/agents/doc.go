// Package agents tests that the links between exchanges are found in the traffic of
// real agents, which run through the proxy against a scripted model.
package agents
