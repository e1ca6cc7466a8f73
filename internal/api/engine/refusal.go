package engine

import (
	"fmt"
	"net/http"
)

// Remedy says what the user can do about a status that no load or retry changes.
// It is empty for any other.
func Remedy(status int) string {
	switch status {
	case http.StatusUnauthorized:
		return "give the key in OPENAI_API_KEY or with --header"
	case http.StatusForbidden:
		return "give a key that may use this model, in OPENAI_API_KEY or with --header"
	case http.StatusNotFound:
		return "check --model, the path of --base-url, and --endpoint"
	}
	return ""
}

// A RefusedError ends a run whose first requests all got a status with a Remedy.
type RefusedError struct {
	Requests int
	// Status is that of the first of them to end.
	Status int
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("the engine refused all of the first %d requests (%d %s); %s", e.Requests, e.Status, http.StatusText(e.Status), Remedy(e.Status))
}
