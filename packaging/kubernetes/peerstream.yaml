# One gateway for a cluster. docs/kubernetes.md has the steps. Set `image` below to where you pushed
# the image of packaging/Dockerfile. The pod starts once there is a ConfigMap named "peerstream".
apiVersion: v1
kind: Namespace
metadata:
  name: peerstream
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: Namespace
metadata:
  name: imports
---
# So that peers cannot use up the cluster's Service addresses. A tunnelled instance takes a slice.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: peerstream-imports
  namespace: imports
spec:
  hard:
    count/services: "1000"
    count/endpointslices.discovery.k8s.io: "10000"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: peerstream
  namespace: peerstream
---
# For a list of namespaces, bind this with a RoleBinding in each, and in "imports".
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: peerstream
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create]  # It looks first, so that a restart repeats none.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: peerstream
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: peerstream
subjects:
  - kind: ServiceAccount
    name: peerstream
    namespace: peerstream
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: peerstream-imports
  namespace: imports
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [create, patch, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: peerstream-imports
  namespace: imports
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: peerstream-imports
subjects:
  - kind: ServiceAccount
    name: peerstream
    namespace: peerstream
---
# Your ConfigMap "peerstream" overrides these, and may hold any other flag of `serve`.
apiVersion: v1
kind: ConfigMap
metadata:
  name: peerstream-defaults
  namespace: peerstream
data:
  PEERSTREAM_DATA_DIR: /data/state
  PEERSTREAM_LISTEN: 0.0.0.0:8503
  PEERSTREAM_ADVERTISE: peerstream.peerstream.svc:8503
  PEERSTREAM_KUBERNETES: in-cluster
  PEERSTREAM_KUBERNETES_NAMESPACES: "*"
  PEERSTREAM_KUBERNETES_IMPORT_NAMESPACE: imports
---
# Only a cluster that accepts peers has to make this reachable from outside.
apiVersion: v1
kind: Service
metadata:
  name: peerstream
  namespace: peerstream
spec:
  selector:
    app.kubernetes.io/name: peerstream
  ports:
    - name: peering
      port: 8503
      targetPort: peering
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: peerstream
  namespace: peerstream
spec:
  replicas: 1  # A second would be a gateway of its own, and the two would fight over the imports.
  serviceName: peerstream
  selector:
    matchLabels:
      app.kubernetes.io/name: peerstream
  template:
    metadata:
      labels:
        app.kubernetes.io/name: peerstream
    spec:
      serviceAccountName: peerstream
      enableServiceLinks: false  # They would be variables named PEERSTREAM_*.
      securityContext:
        runAsNonRoot: true
        runAsUser: 850
        runAsGroup: 850
        fsGroup: 850
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: peerstream
          image: registry.example.com/peerstream:0.1.0
          args: [serve]
          workingDir: /data
          envFrom:
            - configMapRef:
                name: peerstream-defaults
            - configMapRef:
                name: peerstream
          env:
            - name: PEERSTREAM_TUNNEL_ADDRESS
              valueFrom:
                fieldRef:
                  fieldPath: status.podIP
          ports:
            - name: peering
              containerPort: 8503
          # The API is on the pod's loopback. An absent API server or peer fails no probe.
          startupProbe:
            exec:
              command: [peerstream, status]
            periodSeconds: 2
            timeoutSeconds: 10
            failureThreshold: 150
          readinessProbe:
            exec:
              command: [peerstream, status]
            timeoutSeconds: 10
          livenessProbe:
            exec:
              command: [peerstream, status]
            periodSeconds: 30
            timeoutSeconds: 10
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /data
            - name: tokens
              mountPath: /run/tokens
              readOnly: true
      volumes:
        - name: tokens
          secret:
            secretName: peerstream-tokens
            optional: true
            defaultMode: 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
