package proxy

import (
	"net/http"
	"strings"
	"testing"
)

const webSocketHandshake = "GET /v1/responses HTTP/1.1\r\nHost: {host}\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"

func TestWebSocketsAreCounted(t *testing.T) {
	r := start(t, Options{})
	client, engine := r.open(webSocketHandshake)
	r.pass(engine, client, "HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n", "frame")
	r.awaitMetric("tokentape_websockets_total 1")
	client.Close()
	if _, run := r.recorded(); run.WebSockets != 1 || !strings.Contains(r.log.String(), `"websockets":1`) {
		t.Errorf("the run is %+v, and the log %s", run, r.log.String())
	}
}

func TestWebSocketsCanBeRefused(t *testing.T) {
	r := start(t, Options{RefuseWebSockets: true})
	client := r.dial()
	client.Send(fromClient(webSocketHandshake))
	r.expectRefusal(client, http.StatusUpgradeRequired, "websocket_refused")
	client, engine := r.open(post(chatPath, chatBody))
	r.pass(engine, client, plainOK)
}
