"""A directory that stands in for /proc."""

import shutil

from tests.harness import replace_file


class FakeProcfs:
    def __init__(self, root):
        self.root = root
        root.mkdir()

    def __str__(self):
        return str(self.root)

    def add(self, pid, *cgroups, env=None, uid=0, started=1, title="python"):
        directory = self.root / str(pid)
        directory.mkdir(exist_ok=True)
        files = {
            "cgroup": "".join(f"{line}\n" for line in cgroups),
            "environ": "".join(f"{name}={value}\0" for name, value in (env or {}).items()),
            "status": f"Name:\tpython\nUid:\t{uid}\t0\t0\t0\n",
            "cmdline": f"{title}\0",
            "stat": f"{pid} (a) b (c) S {'0 ' * 18}{started} 0 0\n",
        }
        for name, content in files.items():
            replace_file(directory / name, content)

    def remove(self, pid):
        shutil.rmtree(self.root / str(pid))
