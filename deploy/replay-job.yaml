# Replays a shipped capture from four pods:
#
#   kubectl create -f deploy/replay-job.yaml
#   tokentape report s3://bucket/runs/candidate
apiVersion: batch/v1
kind: Job
metadata:
  name: tokentape-replay
spec:
  completionMode: Indexed
  # These two and --shards must be equal: the shards wait for each other.
  completions: 4
  parallelism: 4
  # A shard never sends its share twice, so a retry could only fail. Counting by
  # index lets the others finish.
  backoffLimitPerIndex: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: replay
          image: tokentape:0.2.0
          args:
            - replay
            - s3://bucket/production
            - --base-url=http://vllm-candidate:8000
            - --pin-output
            - --cache=salt
            - --shard=auto
            - --shards=4
            - --run-id=$(JOB_UID)
            - --out=s3://bucket/runs/candidate
          env:
            - name: JOB_UID
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['batch.kubernetes.io/controller-uid']
          envFrom:
            # The AWS_ variables, and OPENAI_API_KEY if the engine wants one.
            - secretRef:
                name: tokentape
                optional: true
          resources:
            # No CPU limit: throttling would make requests late.
            requests: {cpu: "2", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      volumes:
        # Holds the downloaded capture and this shard's results.
        - name: scratch
          emptyDir: {}
