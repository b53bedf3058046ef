"""What the tests against a real Nomad and a real Slurm have in common."""

from tests.harness import COMMAND, ROOT

INSTALLED = ROOT / "build/schedulers"


def start_on(machine, start, node, *args, env=None):
    """A simulated GPU's PIDs are those of the --procfs that is named: here, the machine's."""
    flags = ["-a", "127.0.0.1:0", "--simulate", node, "--procfs", "/proc", *args]
    return start(*flags, env=env, command=machine.command(*COMMAND))


def pid_of(machine, *argv):
    """As the machine numbers it; None until exactly that command runs there."""
    for cmdline in machine.path("/proc").glob("[0-9]*/cmdline"):
        try:
            if cmdline.read_bytes().split(b"\0")[:-1] == [word.encode() for word in argv]:
                return int(cmdline.parent.name)
        except OSError:  # it has ended
            continue
    return None
