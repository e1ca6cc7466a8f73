# Adds the proxy to a Deployment whose container "vllm" listens on port 8000:
#
#   kubectl patch deployment vllm --patch-file deploy/sidecar-patch.yaml
#
# Then set the Service's targetPort to 8080. Use the number: before Kubernetes 1.33
# a Service does not find a sidecar's port by name. Needs Kubernetes 1.30.
spec:
  template:
    spec:
      # The engine's preStop, its exit, the proxy's --drain and the last upload.
      terminationGracePeriodSeconds: 180
      containers:
        - name: vllm
          lifecycle:
            # Kubernetes stops a native sidecar only after the engine has exited,
            # so it is this pause that lets streams finish once the pod has left
            # the Service. Make it longer than your longest reply.
            preStop:
              sleep:
                seconds: 90
      initContainers:
        - name: tokentape
          image: tokentape:0.2.0
          restartPolicy: Always
          args:
            - proxy
            - --upstream=http://127.0.0.1:8000
            - --listen=0.0.0.0:8080
            - --admin=0.0.0.0:9464
            - --capture=/data/capture
            - --max-size=8GiB
            - --drain=30s
          envFrom:
            # TOKENTAPE_SHIP=s3://bucket/prefix and the AWS_ variables.
            - secretRef:
                name: tokentape
                optional: true
          ports:
            - name: tokentape
              containerPort: 8080
            - name: tokentape-admin
              containerPort: 9464
          # The engine starts only once this passes.
          startupProbe:
            httpGet: {path: /healthz, port: 9464}
            periodSeconds: 1
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: 9464}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: 9464}
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            # No CPU limit: throttling would stall streams and bend their times.
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: tokentape, mountPath: /data}
      volumes:
        # Above --max-size by more than a segment, or the pod would be evicted.
        - name: tokentape
          emptyDir: {sizeLimit: 10Gi}
