package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

func TestManifestsSuitKubernetesAndOurFlags(t *testing.T) {
	try := testenv.Kubernetes(t)
	kubectl := func(line string) gjson.Result {
		t.Helper()
		out, err := try(append(strings.Fields(line), "--warnings-as-errors", "--output", "json")...)
		if err != nil {
			t.Fatalf("kubectl %s: %v\n%s", line, err, out)
		}
		return gjson.Parse(out)
	}

	kubectl("create deployment vllm --image vllm --port 8000")
	pod := kubectl("patch deployment vllm --patch-file ../../deploy/sidecar-patch.yaml").Get("spec.template.spec")
	if pod.Get("containers.#").Int() != 1 || pod.Get("initContainers.0.restartPolicy").Str != "Always" {
		t.Errorf("want the engine and a native sidecar:\n%s", pod)
	}
	checkArgs(t, pod.Get("initContainers.0.args"))

	kubectl("label namespace default pod-security.kubernetes.io/warn=restricted")
	job := kubectl("create --validate=strict -f ../../deploy/replay-job.yaml").Get("spec")
	args := job.Get("template.spec.containers.0.args")
	checkArgs(t, args)
	if n := job.Get("completions").Raw; n != job.Get("parallelism").Raw || !strings.Contains(args.Raw, `"--shards=`+n+`"`) {
		t.Errorf("completions, parallelism and --shards differ:\n%s", job)
	}
}

// Before Kubernetes 1.33, EndpointSlices leave out a sidecar's named port.
func TestServiceIsPointedAtTheSidecarsPortByNumber(t *testing.T) {
	for _, path := range []string{"../../deploy/sidecar-patch.yaml", "../../docs/reference/deploy.md"} {
		text, err := os.ReadFile(path)
		if err != nil || !regexp.MustCompile(`targetPort\W+to\W+8080`).Match(text) {
			t.Errorf("%s does not give the port's number (%v)", path, err)
		}
	}
}

func checkArgs(t *testing.T, list gjson.Result) {
	t.Helper()
	var args []string
	for _, arg := range list.Array() {
		args = append(args, arg.Str)
	}
	cmd, flags, err := newRoot().Find(args)
	if err == nil {
		err = cmd.ParseFlags(flags)
	}
	if err != nil {
		t.Errorf("%v: %v", args, err)
	}
}

func TestSystemdUnitSetsRealFlags(t *testing.T) {
	unit, err := os.ReadFile("../../deploy/tokentape.service")
	if err != nil {
		t.Fatal(err)
	}
	settings := regexp.MustCompile(`(?m)^Environment=TOKENTAPE_(\w+)=(.*)`).FindAllStringSubmatch(string(unit), -1)
	if len(settings) == 0 {
		t.Fatal("the unit sets nothing")
	}
	flags := newProxyCommand().Flags()
	for _, setting := range settings {
		if err := flags.Set(strings.ReplaceAll(strings.ToLower(setting[1]), "_", "-"), setting[2]); err != nil {
			t.Errorf("%s: %v", setting[0], err)
		}
	}
}
