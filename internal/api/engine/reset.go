package engine

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/api/dialect"
)

// ResetCache empties the engine's prefix cache by its own route. The caveat, if
// any, says in plain words what the route is known to leave behind.
func (c *Client) ResetCache(ctx context.Context, kind dialect.Engine) (caveat string, err error) {
	hint := ""
	switch kind {
	case dialect.VLLMEngine:
		err, hint = c.resetVLLM(ctx), "vLLM has the route only when started with VLLM_SERVER_DEV_MODE=1; "
	case dialect.SGLangEngine:
		err, hint = c.resetSGLang(ctx), "SGLang refuses while it serves other requests; "
	case dialect.LlamaCppEngine:
		err, hint = c.resetLlamaCpp(ctx), "llama.cpp has the route only when started with --slot-save-path; "
		caveat = "llama.cpp's reset route empties its slots but not the prompts that it keeps in host memory, " +
			"so the run was cold only if the engine has --cache-ram 0. --cache salt works without that."
	default:
		// A gateway hides the kind, but may pass these routes on.
		if err = c.resetVLLM(ctx); status(err) != 0 {
			err = c.resetSGLang(ctx)
		}
		if status(err) != 0 {
			err = errors.New("the engine has no reset route")
		}
	}
	if err != nil {
		return "", fmt.Errorf("resetting the prefix cache: %w (%s--cache salt works on any engine)", err, hint)
	}
	return caveat, nil
}

var noSuchRoute = []int{http.StatusNotFound, http.StatusForbidden, http.StatusMethodNotAllowed}

func (c *Client) resetVLLM(ctx context.Context) error {
	answer, err := c.call(ctx, http.MethodPost, "/reset_prefix_cache", nil)
	if gjson.GetBytes(answer, "success").Type == gjson.False {
		return errors.New("the engine says that its cache is still in use")
	}
	// Images and audio have caches of their own. Older releases lack these routes,
	// and a gateway may not pass them on.
	for _, route := range []string{"/reset_mm_cache", "/reset_encoder_cache"} {
		if err == nil {
			if err = c.Post(ctx, route); slices.Contains(noSuchRoute, status(err)) {
				err = nil
			}
		}
	}
	return err
}

func (c *Client) resetSGLang(ctx context.Context) error {
	return c.Post(ctx, "/flush_cache?timeout=20")
}

func (c *Client) resetLlamaCpp(ctx context.Context) error {
	props, err := c.get(ctx, "/props")
	if err != nil {
		return err
	}
	for slot := range max(1, gjson.GetBytes(props, "total_slots").Int()) {
		if err := c.Post(ctx, fmt.Sprintf("/slots/%d?action=erase", slot)); err != nil {
			return err
		}
	}
	return nil
}
