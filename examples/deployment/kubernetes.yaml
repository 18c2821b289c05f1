# Put your registry in `image` below, then:
#
#   kubectl create secret generic troika --from-literal=password="$(openssl rand -hex 16)"
#   kubectl apply -f examples/deployment/kubernetes.yaml

apiVersion: v1
kind: Service
metadata:
  name: troika
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: troika
  ports:
    - { name: mqtt, port: 1883 }
    - { name: amqp, port: 5672 }
    - { name: stomp, port: 61613 }
    - { name: http, port: 15672 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: troika
spec:
  serviceName: troika
  # Troika does not replicate: a second pod would be a separate broker.
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: troika
  template:
    metadata:
      labels:
        app.kubernetes.io/name: troika
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: troika
          image: troika:0.1.0
          env:
            - { name: TROIKA_DEFAULT_USER, value: admin }
            - { name: TROIKA_DEFAULT_PASS_FILE, value: /run/secrets/troika/password }
            - { name: TROIKA_LOG_FORMAT, value: json }
          ports:
            - { name: mqtt, containerPort: 1883 }
            - { name: amqp, containerPort: 5672 }
            - { name: stomp, containerPort: 61613 }
            - { name: http, containerPort: 15672 }
          # The probes are not answered during recovery, for which this allows five minutes.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            timeoutSeconds: 5
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 256Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: password, mountPath: /run/secrets/troika, readOnly: true }
      volumes:
        - name: password
          secret: { secretName: troika }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
