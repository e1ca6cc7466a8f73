// Package version names this build.
package version

// Number is the release that this source belongs to. The release script
// replaces it at link time.
var Number = "0.2.0"
