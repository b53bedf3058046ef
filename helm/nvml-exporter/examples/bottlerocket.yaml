# Bottlerocket, or any node with accept-nvidia-visible-devices-envvar-when-unprivileged turned off.
# There NVIDIA's runtime gives the driver to a pod that reserves no GPU only if it has SYS_ADMIN.
securityContext:
  capabilities:
    add: [SYS_ADMIN]
