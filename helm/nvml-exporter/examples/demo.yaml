# Eight simulated H100s on every node of any cluster. One falls ill after 30 seconds.
simulate: demo
workloads: true
arguments: [-c, "5000"]

# The owners are simulated too, so it needs neither the kubelet nor root.
kubernetes:
  enabled: false
priorityClassName: ""
