import subprocess
import sys

from tests.harness import ROOT


def test_pip_install_from_a_git_url_brings_all_that_it_needs(start, c_library, tmp_path):
    """Of the last commit, into an empty environment, so that an undeclared dependency shows."""
    home = tmp_path / "venv"
    subprocess.run([sys.executable, "-m", "venv", home], check=True)
    subprocess.run([home / "bin/pip", "install", "-q", f"git+file://{ROOT}"], check=True)

    env = c_library.build().env() | {"DCGM_POD_RESOURCES_KUBELET_SOCKET": tmp_path / "none"}
    page = start("-k", env=env, command=[str(home / "bin/nvml-exporter")], cwd=tmp_path).settled()
    assert page.by_gpu("DCGM_FI_DEV_GPU_TEMP") == {0: 50, 1: 51}
