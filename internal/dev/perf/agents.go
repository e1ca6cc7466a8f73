//go:build linux

package main

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"os"
	"time"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sync/errgroup"

	"github.com/tokentape/tokentape/capture"
)

// A heavyLoad is clients that each send large requests in turn, on one connection.
type heavyLoad struct {
	clients, turns int
	pacing
	path, contentType string
	// body returns the parts of one request's body.
	body func(client, turn int) [][]byte
}

func (l heavyLoad) drive(addr string) error {
	var group errgroup.Group
	for client := range l.clients {
		time.Sleep(4 * time.Millisecond)
		group.Go(func() error {
			conn, err := net.Dial("tcp", addr)
			if err != nil {
				return err
			}
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(20 * time.Minute))
			in := bufio.NewReaderSize(conn, 32<<10)
			for turn := range l.turns {
				if err := l.ask(conn, in, l.body(client, turn)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (l heavyLoad) ask(conn net.Conn, in *bufio.Reader, body [][]byte) error {
	size := 0
	for _, part := range body {
		size += len(part)
	}
	head := fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: clock\r\nContent-Type: %s\r\n%sContent-Length: %d\r\n\r\n",
		cmp.Or(l.path, "/v1/chat/completions"), cmp.Or(l.contentType, "application/json"), l.header(), size)
	request := append(net.Buffers{head}, body...)
	if _, err := request.WriteTo(conn); err != nil {
		return err
	}
	resp, err := readOK(in)
	if err == nil {
		_, err = io.Copy(io.Discard, resp.Body)
	}
	return err
}

// messageSize is that of each message of an agent's history.
const messageSize = 4000

// conversations returns chats of text that no other has, each of size bytes at first
// and a message longer at each turn. As OpenAI's SDKs have it, the model comes last.
func conversations(clients, size, turns int) func(client, turn int) [][]byte {
	texts, ends := make([][]byte, clients), make([][]int, clients)
	for client := range texts {
		rng, text := rand.New(rand.NewPCG(uint64(client), 3)), []byte(`{"messages":[`)
		for i := range size/messageSize + turns - 1 {
			text = fmt.Appendf(text, `{"role":"%s","content":"`, [2]string{"user", "assistant"}[i%2])
			for end := len(text) + messageSize - 80; len(text) < end; {
				text = append(append(text, prose(rng, 60)...), `\n`...)
			}
			text = append(text, `"},`...)
			ends[client] = append(ends[client], len(text)-1)
		}
		texts[client] = text
	}
	return func(client, turn int) [][]byte {
		return [][]byte{texts[client][:ends[client][size/messageSize-1+turn]], []byte(`],"model":"clock","stream":true}`)}
	}
}

// A recording is what became of a load in the proxy.
type recording struct {
	cost
	wholePercent, folderMiB float64
}

// record runs a proxy under a load. Unlike through, it reports a loss and does not fail.
func (r *rig) record(p proxyCommand, l heavyLoad) (got recording, err error) {
	server, err := r.serve(p.args)
	if err != nil {
		return got, err
	}
	driveErr := l.drive(server.addr)
	got.cost, err = server.stop()
	if err = errors.Join(driveErr, err); err != nil || p.name != r.recorder().name {
		return got, err
	}
	reader, err := capture.Open(r.path("capture"))
	if err != nil {
		return got, err
	}
	defer reader.Close()
	whole := 0
	for x, err := range reader.Exchanges(capture.Query{RequestBodies: true, ReplyBodies: true}) {
		if err != nil {
			return got, err
		}
		kept := x.Request.Shape != nil || int64(len(x.Request.Body)) == x.Request.Size && int64(len(x.Reply.Body)) == x.Reply.Size
		if kept && x.Outcome == capture.OK && x.Lost == (capture.Lost{}) && len(x.Reply.Events) == l.chunks {
			whole++
		}
	}
	got.wholePercent = 100 * float64(whole) / float64(l.clients*l.turns)
	files, err := os.ReadDir(r.path("capture"))
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			got.folderMiB += float64(info.Size()) / (1 << 20)
		}
	}
	return got, err
}

func (r *rig) agents() error             { return r.agentContest("", false) }
func (r *rig) agentsWithoutUsage() error { return r.agentContest(", and no usage", true) }

func (r *rig) agentContest(how string, noUsage bool) error {
	const size, turns = 400_000, 4
	l := heavyLoad{clients: r.scaled(250), turns: turns, pacing: pacing{chunks: 80, perWrite: 1, gap: 50 * time.Millisecond, noUsage: noUsage}}
	l.body = conversations(l.clients, size, turns)
	var contenders []contender
	for _, p := range []proxyCommand{r.recorder(), r.nginx("")} {
		contenders = append(contenders, contender{p.name, func() ([]float64, error) {
			got, err := r.record(p, l)
			if p.name != r.recorder().name {
				got.wholePercent, got.folderMiB = math.NaN(), math.NaN()
			}
			return []float64{microsEach(got.cpu, l.clients*turns) / 1000, got.peakMiB, got.wholePercent, got.folderMiB}, err
		}})
	}
	// The peer for the folder's size is zstd's fastest level on each agent's last request.
	packer, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest))
	packed := 0
	for client := range l.clients {
		packed += len(packer.EncodeAll(l.body(client, turns-1)[0], nil))
	}
	title := fmt.Sprintf("%d agents with four turns of 400 KB%s; zstd packs their distinct text into %d MiB", l.clients, how, packed>>20)
	return r.contest(title, []string{"CPU, ms a request", "Peak memory, MiB", "Kept whole, %", "Folder, MiB"}, contenders...)
}

func (r *rig) largeRequests() error {
	l := heavyLoad{clients: r.scaled(1000), turns: 1, pacing: pacing{chunks: 20, perWrite: 1, gap: 500 * time.Millisecond}}
	l.body = conversations(l.clients, 1_000_000, 1)
	return r.memoryContest(fmt.Sprintf("%d open requests of 1 MB", l.clients), l)
}

// longReplies has ten tokens in each write, or it would keep two cores busy for ten minutes.
func (r *rig) longReplies() error {
	l := heavyLoad{clients: r.scaled(2000), turns: 1, pacing: pacing{chunks: 8000, perWrite: 10, gap: 125 * time.Millisecond}}
	l.body = conversations(l.clients, messageSize, 1)
	return r.memoryContest(fmt.Sprintf("%d streams of 8,000 tokens", l.clients), l)
}

func (r *rig) uploads() error {
	l := heavyLoad{
		clients: 12, turns: 1, pacing: pacing{chunks: 10, perWrite: 1, gap: 500 * time.Millisecond},
		path: "/v1/audio/transcriptions", contentType: "multipart/form-data; boundary=clock",
	}
	clips := make([][]byte, l.clients)
	for i := range clips {
		// Noise, as 16-bit WAV at 16 kHz.
		size := uint32(r.scaled(25_000_000) * 2)
		clips[i] = append(binary.LittleEndian.AppendUint32([]byte("RIFF"), size+36), "WAVEfmt \x10\x00\x00\x00\x01\x00\x01\x00\x80\x3e\x00\x00\x00\x7d\x00\x00\x02\x00\x10\x00data"...)
		clips[i] = append(binary.LittleEndian.AppendUint32(clips[i], size), make([]byte, size)...)
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(clips[i][44:])
	}
	l.body = func(client, _ int) [][]byte {
		return [][]byte{
			[]byte("--clock\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.wav\"\r\n\r\n"), clips[client],
			[]byte("\r\n--clock\r\nContent-Disposition: form-data; name=\"model\"\r\n\r\nclock\r\n--clock--\r\n"),
		}
	}
	return r.memoryContest(fmt.Sprintf("Twelve uploads of %d MB at once", r.scaled(50)), l)
}

func (r *rig) memoryContest(title string, l heavyLoad) error {
	for _, mode := range []string{"full", "shape"} {
		err := r.contest(title, []string{"Kept whole, %", "Peak memory, MiB", "CPU, s"}, contender{"--record " + mode, func() ([]float64, error) {
			got, err := r.record(r.recorder("--record", mode), l)
			return []float64{got.wholePercent, got.peakMiB, got.cpu.Seconds()}, err
		}})
		if err != nil {
			return err
		}
	}
	return nil
}
