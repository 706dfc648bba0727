# Compares the cluster `shop` every night. The Job fails unless the nodes are identical.
#   kubectl create secret generic pgparity --from-file=pg_service.conf
apiVersion: batch/v1
kind: CronJob
metadata:
  name: pgparity
spec:
  schedule: "30 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      # Status 1 is an answer (different), so only status 2 (unknown) is tried again.
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: { operator: In, values: [1] }
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            fsGroup: 10001
          containers:
            - name: pgparity
              image: pgparity:0.2.0 # as built from packaging/Dockerfile
              # The JSON summary holds counts, so no rows reach the pod's log.
              args: [database-diff, shop, --json]
              env:
                - { name: PGSERVICEFILE, value: /etc/pgparity/pg_service.conf }
              resources:
                requests: { cpu: 250m, memory: 64Mi }
                limits: { memory: 512Mi }
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
              volumeMounts:
                - { name: nodes, mountPath: /etc/pgparity, readOnly: true }
                - { name: reports, mountPath: /var/lib/pgparity }
                - { name: scratch, mountPath: /tmp }
          volumes:
            - name: nodes
              secret: { secretName: pgparity, defaultMode: 0440 }
            - name: reports
              persistentVolumeClaim: { claimName: pgparity-reports }
            - name: scratch
              emptyDir: {}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: pgparity-reports
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: { storage: 5Gi }
