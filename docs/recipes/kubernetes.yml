# The image must hold mutate, your project's toolchain, and the project in /project.
# When the Job is complete, run `mutate merge /results/*.json` wherever the volume is mounted.
apiVersion: batch/v1
kind: Job
metadata:
  name: mutate
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: mutate
          image: my-project-tests
          workingDir: /project
          # Kubernetes tells each pod its index, but not how many there are.
          command: ["sh", "-c", "mutate run --shard auto/4 --format json >/results/shard-$JOB_COMPLETION_INDEX.json"]
          volumeMounts:
            - { name: results, mountPath: /results }
      volumes:
        - name: results
          persistentVolumeClaim: { claimName: mutate-results }
