# nomad job run -var image=IMAGE deploy/nvml-exporter.nomad.hcl

variable "image" {
  type = string
}

job "nvml-exporter" {
  type     = "system"
  priority = 90 # so that a GPU job does not preempt it

  constraint {
    attribute = "${attr.driver.docker.runtimes}"
    operator  = "set_contains"
    value     = "nvidia"
  }

  group "exporter" {
    network {
      port "metrics" {
        static = 9400
      }
    }

    # It keeps the GPUs' faults over an update of the job, and needs no host volume.
    ephemeral_disk {
      sticky = true
    }

    service {
      name     = "nvml-exporter"
      provider = "nomad"
      port     = "metrics"

      check {
        type     = "http"
        path     = "/health"
        interval = "30s"
        timeout  = "10s"
      }
    }

    # No `device` block: that would take the GPUs away from the jobs that need them.
    task "exporter" {
      driver = "docker"
      user   = "65532:65532"

      config {
        image           = var.image
        args            = ["--expect-gpus=all", "--nomad-address=http://127.0.0.1:4646"]
        runtime         = "nvidia"
        network_mode    = "host"
        readonly_rootfs = true
        cap_drop        = ["all"]
        security_opt    = ["no-new-privileges"]
      }

      env {
        NODE_NAME               = "${node.unique.name}"
        NVML_EXPORTER_STATE_DIR = "${NOMAD_ALLOC_DIR}/data/state"
      }

      # Sets NOMAD_TOKEN. With ACLs, attach the policy of docs/owners.md to this job.
      identity {
        env = true
      }

      resources {
        cpu    = 100
        memory = 768
      }
    }
  }
}
